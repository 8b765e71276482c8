#include "assay/properties/pace/operations.h"

#include "assay/core/testing.h"
#include "assay/cpu/pace/kernels.h"
#include "assay/properties/arbitrary_case.h"
#include "assay/properties/catalogue.h"
#include "assay/properties/engine/tester.h"
#include "assay/properties/pace/pool_properties.h"
#include "assay/reference/pace/schedule.h"

namespace assay::pace {
namespace {

using namespace std::string_literals;

Target built_in(const std::string& name, const std::string& overrides = "{}") {
  return make_target(load_kernels(name).front(), overrides);
}

// One sequence, and heads of 32 × 16.
Settings small_pool() {
  return {{"key_dim", int64_t{32}},   {"value_dim", int64_t{16}},  {"key_heads", int64_t{1}},
          {"group", int64_t{2}},      {"group_size", int64_t{16}}, {"sequences", int64_t{1}},
          {"lengths", Integers{300}}, {"padding", "none"s},        {"gate", true},
          {"calls", int64_t{1}}};
}

TEST(PaceKernels, HoldOnArbitraryCases) {
  for (const assay_kernel& kernel : cpu_kernels()) {
    const Target target =
        built_in(kernel.name, R"({"domain": {"key_dim": 32, "value_dim": [8, 16, 32]}})");
    EXPECT_TRUE(holds_on_arbitrary_cases(target)) << kernel.name;
  }
}

TEST(PaceKernels, TakeTheReferencesDefaults) {
  const std::map<std::string, std::vector<const char*>> absent{
      {"pace-quantize-cpu", {"rotate", "fp32_scales", "free_range"}},
      {"pace-prefill-cpu", {"key_bits", "value_bits", "period", "interval"}},
      {"pace-decode-cpu", {"key_bits", "value_bits", "period"}}};
  for (const auto& [name, own] : absent) {
    const Target target = built_in(name);
    Case test_case = case_of(target.declaration, "pace-4",
                             {{"key_heads", int64_t{1}}, {"lengths", Integers{260}}});
    for (Call& call : test_case.calls) {
      for (const char* option : {"bits", "group", "axis", "grid", "wide_bits"})
        call.options.erase(option);
      for (const char* option : own) call.options.erase(option);
    }
    LocalRunner runner(target);
    const Verdict verdict = Tester(target, runner).test(test_case);
    EXPECT_EQ(verdict.outcome, Outcome::passed) << name << ": " << verdict.finding.summary;
  }
}

// The steps get the very bytes that the prefill left, and are judged from those.
TEST(PaceKernels, DecodeGoesOnFromAPrefill) {
  const Target prefill = built_in("pace-prefill-cpu");
  const Target decode = built_in("pace-decode-cpu");
  LocalRunner prefill_runner(prefill);
  LocalRunner decode_runner(decode);
  for (const char* scheme : {"pace-4", "pace-4-8"}) {
    const Settings knobs = small_pool().with({{"scattered", false}, {"wide", "none"s}});
    const Tester prompter(prefill, prefill_runner);
    const Tensor pool = prompter.run(prompter.job_for(case_of(prefill.declaration, scheme, knobs)))
                            .back()
                            .at("pool");
    const Tester stepper(decode, decode_runner);
    Job steps =
        stepper.job_for(case_of(decode.declaration, scheme, knobs.with({{"calls", int64_t{9}}})));
    steps.calls.front().inputs["pool"] = pool;
    const Results results = stepper.run(steps);
    const Judgement judgement = Judge(decode.operation(), steps.calls).judge(results, {});
    EXPECT_TRUE(judgement.conclusive() && !judgement.finding) << scheme;
    Call last = steps.calls.back();
    last.inputs["pool"] = results.back().at("pool");
    EXPECT_EQ(PoolProblem(Phase::decode, last.inputs, last.options, last.conventions)
                  .given_pool()
                  .held(0, 1),
              1);
  }
}

TEST(PaceKernels, DriftAsTheReferenceOver32768Tokens) {
  const Target target = built_in("pace-decode-cpu");
  LocalRunner runner(target);
  const Tester tester(target, runner);
  const Job job =
      tester.job_for(case_of(target.declaration, "pace-4",
                             small_pool().with({{"group", int64_t{1}}, {"scattered", false}})));
  const Drifts drifts = measure_drifts(
      job.calls.front(), 32768, [&](const Calls& calls) { return runner.run({.calls = calls}); });
  EXPECT_GT(drifts.reference, 0.05);
  EXPECT_LT(drifts.reference, 0.5);
  EXPECT_NEAR(drifts.kernel / drifts.reference, 1, 0.1);
}

class PoolJudge : public testing::Test {
 protected:
  // What the judge says once the reference's own results have been changed so.
  std::string complaint(const char* tensor, int64_t index, double added) const {
    TensorMap results = decode_operation().reference({call}).front();
    results.at(tensor).set(index, results.at(tensor).get(index) + added);
    return decode_operation().own.judge(call, results, {}).value_or(Complaint{}).summary;
  }

  // The first sequence flushes, and the second appends its entry number 4.
  Call call = case_of(built_in("pace-decode-cpu").declaration, "pace-4",
                      small_pool().with(
                          {{"sequences", int64_t{2}}, {"group", int64_t{1}}, {"scattered", false}}))
                  .calls.front();
};

TEST_F(PoolJudge, NamesThePartThatIsWrong) {
  using testing::StartsWith;
  EXPECT_EQ(complaint("codes", 0, 0), "");
  EXPECT_THAT(complaint("codes", 5, 1), StartsWith("codes holds a code that no tie explains"));
  EXPECT_THAT(complaint("scales", 0, 0.01), StartsWith("scales holds a scale"));
  EXPECT_THAT(complaint("held", 0, 1), StartsWith("held is 1, not 0"));
  EXPECT_THAT(complaint("codes", 512, 1),
              StartsWith("codes has changed in a step that does not flush"));
  EXPECT_THAT(complaint("gates", 8, -1), StartsWith("gates has changed in an earlier entry"));
  EXPECT_THAT(complaint("gates", 12, -1e-3), StartsWith("gates is not the sum"));
  EXPECT_THAT(complaint("keys", int64_t{12} * 32, 1), StartsWith("keys holds a code"));
  EXPECT_THAT(complaint("value_scales", 12, 1e-3), StartsWith("value_scales holds a scale"));
}

TEST_F(PoolJudge, LeavesABuffersUnusedPlacesToTheKernel) {
  EXPECT_EQ(complaint("keys", 0, 1), "");
  EXPECT_EQ(complaint("values", int64_t{13} * 16, 1), "");
}

}  // namespace
}  // namespace assay::pace
