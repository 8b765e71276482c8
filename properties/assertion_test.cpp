#include "assay/properties/assertion.h"

#include "assay/core/testing.h"

namespace assay {
namespace {

using testing::HasSubstr;

constexpr const char* kPrefill = R"({"op": "delta.prefill"})";
constexpr const char* kKernel = "delta-prefill-cpu-recurrent";

CheckSettings one_family() { return {.families = {"options"}, .failures = ""}; }

TEST(Assertion, HoldsForARightKernelAndGivesTheReportOfAWrongOne) {
  EXPECT_TRUE(plugin_passes(kKernel, "{}", one_family()));
  const auto wrong = plugin_passes(kKernel, R"({"conventions": {"gate": "linear"}})", one_family());
  EXPECT_FALSE(wrong);
  EXPECT_THAT(wrong.message(), HasSubstr("smallest case: 1 sequence of"));
}

TEST(Assertion, FailsALambdaThatWritesNothingThrowsOrDeclines) {
  const std::map<std::string, KernelFunction> lambdas{
      {"was never written", [](const assay_call&) { return ASSAY_OK; }},
      {"no luck", [](const assay_call&) -> assay_status { throw std::runtime_error("no luck"); }},
      {"NOT JUDGED", [](const assay_call&) { return ASSAY_DECLINED; }}};
  for (const auto& [message, lambda] : lambdas) {
    const auto result = kernel_passes(kPrefill, lambda, one_family());
    EXPECT_FALSE(result);
    EXPECT_THAT(result.message(), HasSubstr(message));
  }
}

TEST(Assertion, ThrowsForABadDeclaration) {
  EXPECT_REJECTED(plugin_passes(kKernel, R"({"precision": "high"})"), "unknown precision 'high'");
}

}  // namespace
}  // namespace assay
