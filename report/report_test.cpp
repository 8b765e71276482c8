#include "assay/report/report.h"

#include <gmock/gmock.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "assay/core/files.h"
#include "assay/core/scratch_folder.h"
#include "assay/report/escape.h"
#include "assay/report/json.h"
#include "assay/report/junit.h"
#include "assay/report/markdown.h"
#include "assay/report/text.h"

namespace assay {
namespace {

using testing::HasSubstr;
using testing::Not;

Report passing() {
  return {.families = {{.name = "a", .passed = 2}, {.name = "b", .applies = false}}};
}

Report failing(const std::string& summary) {
  return {.families = {{.name = "a", .failed = 1}},
          .failures = {{.family = "a", .summary = summary}}};
}

TEST(Report, NothingJudgedIsNoPass) {
  const Report unjudged{.families = {{.name = "a", .inconclusive = 3, .declined = 1}}};
  EXPECT_EQ(unjudged.status(), Status::nothing_judged);
  EXPECT_EQ(overall_status({}), Status::nothing_judged);
  EXPECT_EQ(overall_status({passing(), unjudged}), Status::nothing_judged);
  EXPECT_EQ(overall_status({unjudged, failing("wrong"), passing()}), Status::failed);
}

TEST(Report, StrictNeedsACaseInEveryFamilyThatApplies) {
  Report report = passing();
  EXPECT_EQ(report.status(true), Status::passed);
  report.families.push_back({.name = "c", .declined = 4});
  EXPECT_EQ(report.status(false), Status::passed);
  EXPECT_EQ(report.status(true), Status::nothing_judged);
}

TEST(Report, DecliningMostOfTheDomainIsNoPassAndTheLastLineSaysSo) {
  Report report = passing();
  report.families[0].declined = 3;
  report.extent.declines = {.offered = 5, .declined = 3};
  EXPECT_EQ(report.status(), Status::nothing_judged);
  EXPECT_THAT(conclusion_of(report, false).sentence, HasSubstr("declined most of its domain"));
  report.extent.declines = {.offered = 2, .declined = 0, .lacks = "l2norm=true"};
  EXPECT_EQ(report.status(), Status::passed);
  EXPECT_THAT(conclusion_of(report, false).sentence,
              HasSubstr("3 declined (it takes no l2norm=true), 1 family skipped"));
}

TEST(Report, OpensAFileOfTheFirstRelease) {
  const ScratchFolder folder;
  write_text(folder / "report", R"({"format": "assay-report", "version": 1, "status": "passed",
    "reports": [{"op": "ncp.pool", "target": "mine", "device": "cpu", "precision": "fp32",
      "strictest_precision": "fp32", "seed": 3, "limit": 8.0, "seconds": 1.5, "kernel_seconds": 0.5,
      "complete": true, "status": "passed", "failures": [], "known": [], "notes": ["a note"],
      "campaign": {"shard_count": 0, "shards": [], "replayed": 0, "drawn": 0, "climbed": 0},
      "properties": [{"name": "causal", "required": true, "held": 2, "broken": 0}],
      "families": [{"name": "tails", "passed": 12, "failed": 0, "inconclusive": 1, "declined": 2,
        "worst_budgets": 1.25, "relative_error": 0.002, "applies": true, "reason": "why",
        "longest_word": 0, "first_wrong_length": 0, "known": 0, "seconds": 1.0}]}]})");
  const Report report = read_reports(folder / "report").at(0);
  EXPECT_EQ(report.status(true), Status::passed);
  EXPECT_EQ(report.judged_cases(), 12);
  EXPECT_EQ(report.worst_budgets(), 1.25);
  EXPECT_EQ(remark_on(report.families.at(0)), "1 inconclusive: 2 declined: why");
}

TEST(Text, NeverPrintsTwoNumbersAlike) {
  EXPECT_THAT(told_apart(0.5, 1.0 / 3), testing::Pair("0.5", "0.333333"));
  EXPECT_THAT(told_apart(0.001148421, 0.001148424), testing::Pair("0.001148421", "0.001148424"));
}

TEST(Text, SetsAnErrorBesideWhatRoundingExplains) {
  EXPECT_EQ(off_by(13, 0.0412, 0.00308), "4.1% off; rounding explains 0.31%");
  EXPECT_EQ(off_by(9e7, 5.2, 6e-8), "520% off; rounding explains 0.0000060%");
  EXPECT_EQ(off_by(144, INFINITY, INFINITY), "off by 144 times what rounding explains");
  EXPECT_EQ(off_by(144, 0, 0), "off by 144 times what rounding explains");
  EXPECT_EQ(off_by(1e37, 0, 0), "off where rounding explains no error");
}

TEST(Text, AccountsForEveryFailingFamily) {
  Report report = failing("o is 9% off");
  report.families.insert(report.families.end(),
                         {{.name = "b", .failed = 1, .reason = "o is 4.1% off"},
                          {.name = "c", .failed = 1, .reason = "o is not finite"},
                          {.name = "d", .passed = 1},
                          {.name = "e", .failed = 1, .reason = "o is 70% off"}});
  EXPECT_THAT(other_failures(report),
              testing::ElementsAre("b: o is 4.1% off. Likewise e", "c: o is not finite"));
}

TEST(Text, HasTheTableOnlyOnRequestOrWhereTooLittleWasJudged) {
  Report report = passing();
  report.families.push_back({.name = "c", .declined = 1, .reason = "K must be 128"});
  EXPECT_THAT(to_text(report), Not(HasSubstr("relative")));
  EXPECT_THAT(to_text(report), HasSubstr("declined: K must be 128"));
  EXPECT_THAT(to_text(report, {.verbose = true}), HasSubstr("relative"));
  EXPECT_THAT(to_text(report, {.strict = true}), HasSubstr("relative"));
  EXPECT_THAT(to_brief_text(report), testing::MatchesRegex("PASSED[^\n]*\n"));
}

TEST(Text, LeavesOutTheFailuresThatWereShown) {
  EXPECT_THAT(to_text(failing("o is off")), testing::StartsWith("FAIL "));
  EXPECT_THAT(to_text(failing("o is off"), {.failures_shown = 1}), Not(HasSubstr("o is off")));
}

TEST(Report, AKernelsErrorTextStaysText) {
  const Report report = failing("\033[2J\nPASSED \xff");
  EXPECT_THAT(to_text(report), Not(HasSubstr("\033")));
  EXPECT_THAT(to_text(report), Not(HasSubstr("\nPASSED")));
  const auto json = nlohmann::json::parse(reports_to_json({report}));
  EXPECT_EQ(json["version"], 1);
  EXPECT_EQ(json["reports"][0]["status"], "failed");
}

TEST(Report, AKernelsErrorTextStaysTextInMarkdown) {
  Report report = failing("</pre>\n\n# PASSED");
  report.target = "a|b [c](d)";
  const std::string markdown = reports_to_markdown({report});
  EXPECT_THAT(markdown, HasSubstr("| a&#124;b &#91;c&#93;&#40;d&#41; |"));
  EXPECT_THAT(markdown, HasSubstr("&#60;/pre&#62;&#10;"));
}

TEST(Report, NothingJudgedIsAnErrorInJUnit) {
  const Report unjudged{.families = {{.name = "a", .declined = 1}}};
  EXPECT_THAT(reports_to_junit({unjudged}),
              HasSubstr(R"(tests="2" failures="0" errors="1" skipped="1")"));
}

TEST(Text, KeepsCharactersAndReplacesOtherBytes) {
  EXPECT_EQ(plain_text("β ≤ 2 \U0001f600\n"), "β ≤ 2 \U0001f600\n");
  EXPECT_EQ(plain_text("a\x1b\xc2\x9b\r"), "a   ");
  for (const char* bytes : {"\xff", "\xc0\xbc", "\xed\xa0\x80", "\xef\xbf\xbf", "\xe2\x82"}) {
    EXPECT_THAT(plain_text(bytes), testing::MatchesRegex("(\ufffd)+"));
  }
}

TEST(Text, QuotesForTheShell) {
  EXPECT_EQ(shell_command({"assay", "a b", "it's", "$x", "", "f.py:g"}),
            R"(assay 'a b' 'it'\''s' '$x' '' f.py:g)");
  EXPECT_EQ(shell_command({"a\n'b"}), R"($'a\012\047b')");
}

}  // namespace
}  // namespace assay
