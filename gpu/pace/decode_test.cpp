#include <gmock/gmock.h>

#include "assay/gpu/testing.h"
#include "assay/properties/arbitrary_case.h"
#include "assay/properties/catalogue.h"
#include "assay/properties/engine/tester.h"
#include "assay/properties/pace/pool_properties.h"

namespace assay::gpu {
namespace {

class PaceDecode : public GpuTest {
 protected:
  static Target target() { return make_target(load_kernels("pace-decode").front()); }
};

class PaceDrift : public PaceDecode, public testing::WithParamInterface<const char*> {};

TEST_P(PaceDrift, StaysWithinATenthOfTheReferences) {
  const Target kernel = target();
  LocalRunner runner(kernel);
  const Tester tester(kernel, runner);
  // With `wide`, one of the two heads has 8 bits.
  const Case start = case_of(kernel.declaration, GetParam(),
                             {{"key_heads", int64_t{1}}, {"padding", std::string("none")}});
  const pace::Drifts drifts =
      pace::measure_drifts(tester.job_for(start).calls.front(), 32768,
                           [&](const Calls& calls) { return tester.run({.calls = calls}); });
  std::printf("%s drifts by %.4f, and its reference by %.4f\n", GetParam(), drifts.kernel,
              drifts.reference);
  EXPECT_GT(drifts.reference, 0);
  EXPECT_TRUE(drifts.agree());
}

INSTANTIATE_TEST_SUITE_P(, PaceDrift, testing::Values("pace-4", "pace-4-8"));

// A check's cases reach the tensor-core kernel only now and then.
TEST_F(PaceDecode, PassesAtEveryPeriodAndGroupOnTensorCores) {
  const Target kernel = target();
  LocalRunner runner(kernel);
  for (int64_t period = 1; period <= 32; ++period) {
    for (const char* scheme : {"pace-4", "pace-4-8"}) {
      const Settings knobs{{"period", period},
                           {"group_size", int64_t{32} << (period % 3)},
                           {"wide", std::string("heads")},
                           {"key_bits", int64_t{4} << (period / 2 % 3)},
                           {"value_bits", int64_t{4} << (period / 3 % 3)},
                           {"sequences", int64_t{3}},
                           {"calls", int64_t{4}}};
      const Verdict verdict =
          Tester(kernel, runner).test(case_of(kernel.declaration, scheme, knobs, period));
      EXPECT_EQ(verdict.outcome, Outcome::passed)
          << scheme << ", " << to_string(knobs) << ": " << verdict.finding.summary << "; "
          << verdict.finding.where;
    }
  }
}

}  // namespace
}  // namespace assay::gpu
