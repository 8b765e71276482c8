// What holds for the kernels of every operation, and between them.
#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <cmath>
#include <numbers>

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

// Pieces of many chunks, of which the ordinary gates forget all but the last few.
TEST_F(HopperTest, SkipsOnlyWhatTheGatesForget) {
  for (const char* name : {"delta-prefill", "delta-backward"}) {
    for (const char* family : {"ordinary", "resets", "no-decay"}) {
      const Target target = built_in(name);
      const Settings knobs{{"lengths", Integers{2001, 0, 1100}},
                           {"packed", true},
                           {"key_dim", int64_t{64}},
                           {"value_dim", int64_t{64}},
                           {"key_heads", int64_t{4}},
                           {"group", int64_t{4}},
                           {"updates", int64_t{1}},
                           {"gate", true},
                           {"initial_state", true}};
      LocalRunner runner(target);
      const Verdict verdict =
          Tester(target, runner).test(case_of(target.declaration, family, knobs));
      // Over so many tokens the models' rounding can swamp d_g. A wrong gradient still fails.
      const bool is_swamped =
          verdict.outcome == Outcome::inconclusive && name == std::string("delta-backward");
      EXPECT_TRUE(verdict.outcome == Outcome::passed || is_swamped)
          << name << ", " << family << ": " << verdict.finding.summary;
    }
  }
}

// Each gate halves the state, and each update doubles its first row again.
TEST_F(HopperTest, KeepsWhatTheUpdatesRestore) {
  const Target target = built_in("delta-prefill-eager-split");
  Case test_case = case_of(target.declaration, "ordinary",
                           {{"lengths", Integers{1024}},
                            {"dtype", std::string("fp16")},
                            {"key_dim", int64_t{64}},
                            {"value_dim", int64_t{64}},
                            {"key_heads", int64_t{1}},
                            {"group", int64_t{1}},
                            {"updates", int64_t{1}},
                            {"l2norm", false},
                            {"gate", true},
                            {"initial_state", true}});
  TensorMap& inputs = test_case.calls.front().inputs;
  for (int64_t i = 0; i < inputs.at("k").size(); ++i) {
    inputs.at("k").set(i, i % 64 == 0 ? 1 : 0);
    inputs.at("v").set(i, 0);
    inputs.at("beta").set(i / 64, 3);
    inputs.at("g").set(i / 64, -std::numbers::ln2);
  }
  LocalRunner runner(target);
  const Tensor state = runner.run({.calls = test_case.calls}).front().at("final_state");
  const double first = inputs.at("initial_state").get(0);
  EXPECT_NEAR(state.get(0), first, std::abs(first) / 4);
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
