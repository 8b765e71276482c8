// What holds for the kernels of every operation, and between them.
#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "assay/gpu/testing.h"
#include "assay/properties/arbitrary_case.h"
#include "assay/properties/catalogue.h"
#include "assay/properties/delta/facts.h"
#include "assay/properties/delta/faded_gradient.h"
#include "assay/properties/delta/handover.h"
#include "assay/properties/engine/check.h"
#include "assay/report/text.h"

namespace assay::gpu {
namespace {

Target built_in(const std::string& name) { return make_target(load_kernels(name).front()); }

class EveryKernel : public GpuTest, public testing::WithParamInterface<Kernel> {};

TEST_P(EveryKernel, PassesTheCheck) {
  const Report report = check(make_target(GetParam()));
  EXPECT_EQ(report.status(true), Status::passed) << to_text(report);
}

TEST_P(EveryKernel, HasEveryProperty) {
  EXPECT_TRUE(holds_on_arbitrary_cases(make_target(GetParam())));
}

INSTANTIATE_TEST_SUITE_P(, EveryKernel, testing::ValuesIn(built_in_kernels("cuda")),
                         [](const auto& kernel) {
                           std::string name = kernel.param.address;
                           std::ranges::replace(name, '-', '_');
                           return name;
                         });

using PortableBackward = GpuTest;

TEST_F(PortableBackward, KeepsAGradientThatHasFaded) {
  const Verdict verdict = delta::on_faded_gradient(built_in("delta-backward-portable"));
  EXPECT_EQ(verdict.outcome, Outcome::passed) << verdict.finding.summary;
}

class PrefillKernel : public GpuTest, public testing::WithParamInterface<const char*> {};

TEST_P(PrefillKernel, BearsOutTheTheory) {
  const Target target = built_in(GetParam());
  for (const auto& fact : delta::facts()) {
    EXPECT_TRUE(rc::check(fact.first, [&] { fact.second(delta::Subject::kernel(target)); }));
  }
}

TEST_P(PrefillKernel, AndThenDecodeEqualsOnePrefill) {
  EXPECT_EQ(delta::fault_in_handover(built_in(GetParam()), built_in("delta-decode")), std::nullopt);
}

INSTANTIATE_TEST_SUITE_P(, PrefillKernel,
                         testing::Values("delta-prefill", "delta-prefill-precise",
                                         "delta-prefill-portable"));

}  // namespace
}  // namespace assay::gpu
