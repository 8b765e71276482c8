#include "assay/report/report.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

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
