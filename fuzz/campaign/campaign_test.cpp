#include "assay/fuzz/campaign/campaign.h"

#include <unistd.h>

#include <set>

#include "assay/core/files.h"
#include "assay/core/scratch_folder.h"
#include "assay/core/testing.h"
#include "assay/fuzz/campaign/mixer.h"
#include "assay/properties/catalogue.h"
#include "assay/properties/engine/case_file.h"
#include "assay/properties/engine/check.h"
#include "assay/report/text.h"

namespace assay::fuzz {
namespace {

using testing::HasSubstr;

Target small_target() {
  return make_target(load_kernels("delta-prefill-cpu-recurrent").front(),
                     R"({"domain": {"key_dim": {"max": 8}, "value_dim": {"max": 8},
                                                   "key_heads": 1, "group": 1, "updates": 1}})");
}

// A correct kernel, whose results `tamper` may change.
class TamperingRunner : public LocalRunner {
 public:
  using Tamper = std::function<void(const Job&, Results&)>;
  TamperingRunner(const Target& target, Tamper tamper)
      : LocalRunner(target), tamper_(std::move(tamper)) {}

  Results run(const Job& job) override {
    Results results = LocalRunner::run(job);
    tamper_(job, results);
    return results;
  }

 private:
  Tamper tamper_;
};

Report campaign(
    CampaignOptions options, const TamperingRunner::Tamper& tamper = [](auto&, auto&) {}) {
  if (options.families.empty()) options.families = {"ordinary", "tails", "packed"};
  const Target target = small_target();
  TamperingRunner runner(target, tamper);
  return run_campaign(target, runner, options);
}

int64_t tokens_of(const Call& call) { return call.inputs.at("q").extent(0); }

TEST(Campaign, ShardsRunExactlyTheCasesOfTheWhole) {
  const auto jobs_of = [](uint64_t seed, const std::vector<Shard>& shards) {
    std::set<std::string> jobs;
    for (const Shard& shard : shards) {
      campaign({.seed = seed, .cases = 40, .shard = shard, .climb = false},
               [&](const Job& job, Results&) { jobs.insert(file_name({.calls = job.calls})); });
    }
    return jobs;
  };
  const auto whole = jobs_of(7, {{1, 1}});
  EXPECT_GE(whole.size(), 40U);
  EXPECT_EQ(jobs_of(7, {{1, 3}, {2, 3}, {3, 3}}), whole);
  EXPECT_NE(jobs_of(8, {{1, 1}}), whole);
}

TEST(Campaign, MixesSizesLayoutsAndSequencesInsideTheDomain) {
  const Target target = small_target();
  const RecipeSource source(target.declaration, {});
  const Mixer mixer(target.declaration, source, {target.operation().family("slow-decay")}, 0);
  std::map<std::string, std::set<Value>> seen;
  std::set<size_t> lengths;
  for (int64_t index = 0; index < 400; ++index) {
    const Sequence sequence = mixer.draw(index);
    lengths.insert(sequence.size());
    for (const Recipe& recipe : sequence) {
      EXPECT_EQ(source.objection(recipe.knobs), std::nullopt);
      for (const auto& [name, value] : recipe.knobs) seen[name].insert(value);
    }
  }
  EXPECT_EQ(lengths, (std::set<size_t>{1, 2, 3, 4}));
  EXPECT_GT(seen["lengths"].size(), 50U);
  EXPECT_EQ(seen["layout"].size(), 5U);
  EXPECT_EQ(seen["gate"].size(), 1U) << "the family needs it";
}

TEST(Campaign, ClimbsTowardTheCasesWithTheHighestError) {
  const Target target = make_target(small_target().kernel, R"({"promises": [], "domain": {
      "key_dim": 8, "value_dim": 8, "key_heads": 1, "group": 1, "updates": 1, "dtype": "bf16"}})");
  // With three sequences or more, o is a few budgets off. About one drawn case in seven has them.
  const auto visits = [&](bool climb) {
    std::set<std::string> seen;
    TamperingRunner runner(target, [&](const Job& job, Results& results) {
      if (results.front().at("final_state").extent(0) < 3) return;
      Tensor& o = results.front().at("o");
      for (int64_t i = 0; i < o.size(); ++i) o.set(i, o.get(i) * 1.004);
      seen.insert(file_name({.calls = job.calls}) +
                  std::to_string(static_cast<int>(job.layout.layout)));
    });
    run_campaign(target, runner, {.cases = 200, .families = {"ordinary"}, .climb = climb});
    return seen.size();
  };
  EXPECT_GT(visits(true), visits(false) * 4 / 3);
}

TEST(Campaign, MergesDuplicatesAndReplaysThemFirstNextTime) {
  const ScratchFolder folder;
  const auto two_faults = [](const Job& job, Results&) {
    const int64_t tokens = tokens_of(job.calls.front());
    if (tokens > 200) throw KernelFault("crash", "", "gone");
    if (tokens > 100) throw KernelFault("error", "", "no room for " + std::to_string(tokens));
  };
  const Report first = campaign({.cases = 60, .corpus_folder = folder.path()}, two_faults);
  int64_t failed = 0;
  for (const FamilyResult& family : first.families) failed += family.failed;
  int64_t merged = 0;
  for (const Failure& failure : first.failures) merged += failure.cases;
  EXPECT_GT(failed, 10);
  EXPECT_EQ(merged, failed);
  EXPECT_LE(first.failures.size(), 4U) << "each fault, and each again under a property";

  const Report again = campaign({.cases = 0, .corpus_folder = folder.path()}, two_faults);
  EXPECT_THAT(to_text(again), HasSubstr("no room for 101"));
  EXPECT_THAT(to_text(again), HasSubstr("1 sequence of 201 tokens"));
  const Report fixed = campaign({.cases = 0, .corpus_folder = folder.path()});
  EXPECT_EQ(fixed.status(), Status::passed);
  EXPECT_EQ(fixed.campaign.replayed, std::ssize(first.failures) + 3);
}

TEST(Campaign, FindsAFaultThatNeedsTwoCallsOfDifferentLengths) {
  const ScratchFolder folder;
  const auto stale = [](const Job& job, Results&) {
    for (size_t i = 1; i < job.calls.size(); ++i) {
      if (tokens_of(job.calls[i]) > tokens_of(job.calls[i - 1])) {
        throw KernelFault("error", "", "the buffer did not grow");
      }
    }
  };
  const Report report = campaign({.cases = 200, .failure_folder = folder.path()}, stale);
  ASSERT_EQ(report.failures.size(), 1U) << to_text(report);
  const std::vector<Case> saved = read_cases(report.failures[0].file, nullptr, operations());
  ASSERT_EQ(saved.front().calls.size(), 2U);
  EXPECT_EQ(tokens_of(saved.front().calls[0]), 1);
  EXPECT_THAT(report.failures[0].smallest_case, HasSubstr("; then "));
  EXPECT_EQ(check(small_target(), {.inputs = saved}).status(), Status::passed);
}

TEST(Campaign, EndsOnTime) {
  const Report report = campaign({.seconds = 0.3, .families = {"ordinary"}});
  EXPECT_EQ(report.status(), Status::passed);
  EXPECT_GE(report.seconds, 0.3);
}

TEST(Campaign, IsNoPassIfTheTimeIsUpBeforeEachFamilyHasHadACase) {
  const Report report = campaign({.seconds = 0.2}, [](auto&, auto&) { usleep(250'000); });
  EXPECT_EQ(report.status(), Status::nothing_judged);
  EXPECT_THAT(report.notes, testing::Contains(HasSubstr("the time was up")));
}

TEST(Campaign, NamesBadInput) {
  for (const char* text : {"0/4", "5/4", "3", "1/", "a/b", "1/2/3", "-1/-1", ""}) {
    EXPECT_REJECTED(Shard::parse(text), "--shard");
  }
  const ScratchFolder folder;
  write_text(folder / "delta.prefill/delta-prefill-cpu-recurrent/torn.safetensors", "x");
  EXPECT_REJECTED(campaign({.cases = 1, .corpus_folder = folder.path()}), "torn.safetensors");
}

}  // namespace
}  // namespace assay::fuzz
