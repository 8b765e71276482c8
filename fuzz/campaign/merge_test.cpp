#include "assay/fuzz/campaign/merge.h"

#include "assay/core/files.h"
#include "assay/core/scratch_folder.h"
#include "assay/core/testing.h"
#include "assay/report/json.h"

namespace assay::fuzz {
namespace {

Report shard(int64_t number, const char* strictest = "fp32") {
  return {.op = "op",
          .target = "kernel",
          .precision = "tensor-core",
          .strictest_precision = strictest,
          .families = {{.name = "tails", .passed = 5, .worst_budgets = 1.0 + number}},
          .properties = {{.name = "causal", .held = 2}},
          .campaign = {.shard_count = 3, .shards = {number}, .drawn = 5}};
}

Report merged(const std::vector<Report>& reports) {
  const ScratchFolder folder;
  std::vector<std::filesystem::path> paths;
  for (const Report& report : reports) {
    paths.push_back(folder / fmt::format("{}.json", paths.size()));
    write_text(paths.back(), reports_to_json({report}));
  }
  return merge_reports(paths).at(0);
}

TEST(Merge, AddsCountsAndKeepsTheWorst) {
  const Report total = merged({shard(3), shard(1, "split"), shard(2)});
  EXPECT_EQ(total.status(), Status::passed);
  EXPECT_EQ(total.judged_cases(), 15);
  EXPECT_EQ(total.worst_budgets(), 4);
  EXPECT_EQ(total.properties.at(0).held, 6);
  EXPECT_EQ(total.strictest_precision, "split");
}

TEST(Merge, JoinsFailuresThatDifferOnlyInNumbers) {
  Report one = shard(1);
  Report two = shard(2);
  one.failures = {{.check = "verdict", .tensor = "o", .summary = "o is 14 off", .cases = 2}};
  two.failures = {{.check = "verdict", .tensor = "o", .summary = "o is 2e+07 off", .cases = 3},
                  {.check = "verdict", .tensor = "o", .summary = "o is not finite"}};
  const Report total = merged({one, two});
  EXPECT_EQ(total.status(), Status::failed);
  ASSERT_EQ(total.failures.size(), 2U);
  EXPECT_EQ(total.failures[0].cases, 5);
}

TEST(Merge, DoesNotPassUntilEveryShardHasFinished) {
  const Report partial = merged({shard(1), shard(3)});
  EXPECT_EQ(partial.status(), Status::nothing_judged);
  EXPECT_THAT(partial.notes, testing::ElementsAre("missing shards: 2"));
  Report last = shard(2);
  EXPECT_EQ(merged({partial, last}).status(), Status::passed);
  last.complete = false;
  EXPECT_EQ(merged({partial, last}).status(), Status::nothing_judged);
}

TEST(Merge, RefusesACountThatIsNone) {
  const ScratchFolder folder;
  for (const std::string count : {"1e308", "-1", "0.5", "18446744073709551615"}) {
    std::string text = reports_to_json({shard(1)});
    write_text(folder / "bad.json", text.replace(text.find(R"("passed": 5)") + 10, 1, count));
    EXPECT_REJECTED(merge_reports({folder / "bad.json"}), "which is no count");
  }
}

TEST(Merge, RefusesWhatIsNotOneCampaign) {
  EXPECT_REJECTED(merged({shard(1), shard(1)}), "1.json: shard 1/3 is given twice");
  Report other = shard(2);
  other.seed = 9;
  EXPECT_REJECTED(merged({shard(1), other}), "its seed is 9");
  other.campaign = {};
  EXPECT_REJECTED(merged({other}), "report of a check");
  const ScratchFolder folder;
  for (const char* text : {"[", "{}", R"({"format": "assay-report", "version": 2})",
                           R"({"format": "assay-report", "version": 1, "reports": [{}]})"}) {
    write_text(folder / "bad.json", text);
    EXPECT_REJECTED(merge_reports({folder / "bad.json"}), "bad.json");
  }
}

}  // namespace
}  // namespace assay::fuzz
