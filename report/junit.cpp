#include "assay/report/junit.h"

#include <fmt/core.h>

#include <map>

#include "assay/report/escape.h"
#include "assay/report/text.h"

namespace assay {
namespace {

struct Test {
  std::string name;
  double seconds = 0;
  std::string outcome{};  // "failure", "error" or "skipped". Empty for a pass.
  std::string message{};
  std::string details{};
};

Test test_of(const Report& report, const FamilyResult& family) {
  Test test{.name = family.name, .seconds = family.seconds};
  if (family.failed > 0) {
    test.outcome = "failure";
    test.message =
        family.reason.empty() ? counted(family.failed, "case") + " failed" : family.reason;
    for (const Failure& failure : report.failures) {
      if (failure.family != family.name) continue;
      test.message = failure.summary;
      test.details += failure_text(report, failure);
    }
  } else if (family.passed == 0) {
    test.outcome = "skipped";
    test.message = remark_on(family);
  }
  return test;
}

Test verdict_of(const Report& report, bool strict) {
  const Status status = report.status(strict);
  Test test{.name = "verdict"};
  if (status == Status::passed) return test;
  test.outcome = status == Status::failed ? "failure" : "error";
  test.message = conclusion_of(report, strict).sentence;
  test.details = to_text(report, {.strict = strict});
  return test;
}

std::string suite_of(const Report& report, bool strict) {
  std::vector<Test> tests;
  tests.reserve(report.families.size() + 1);
  for (const FamilyResult& family : report.families) tests.push_back(test_of(report, family));
  tests.push_back(verdict_of(report, strict));

  const std::string name = markup_text(fmt::format("{} {}", report.op, report.target));
  std::map<std::string, int> counts;
  std::string body;
  for (const Test& test : tests) {
    ++counts[test.outcome];
    body += fmt::format(R"(    <testcase classname="{}" name="{}" time="{:.3f}">)", name,
                        markup_text(test.name), test.seconds);
    if (!test.outcome.empty()) {
      body += fmt::format(R"(<{0} message="{1}">{2}</{0}>)", test.outcome,
                          markup_text(test.message), markup_text(test.details));
    }
    body += "</testcase>\n";
  }
  return fmt::format(
      R"(  <testsuite name="{}" tests="{}" failures="{}" errors="{}" skipped="{}" time="{:.3f}">)"
      "\n{}  </testsuite>\n",
      name, tests.size(), counts["failure"], counts["error"], counts["skipped"], report.seconds,
      body);
}

}  // namespace

std::string reports_to_junit(const std::vector<Report>& reports, bool strict) {
  std::string xml = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"assay\">\n";
  for (const Report& report : reports) xml += suite_of(report, strict);
  return xml + "</testsuites>\n";
}

}  // namespace assay
