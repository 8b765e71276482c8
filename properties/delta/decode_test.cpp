#include "assay/properties/delta/decode.h"

#include "assay/core/testing.h"
#include "assay/properties/catalogue.h"
#include "assay/properties/delta/decode_calls.h"
#include "assay/properties/delta/handover.h"
#include "assay/properties/engine/check.h"
#include "assay/properties/engine/plan.h"
#include "assay/report/text.h"

namespace assay::delta {
namespace {

Target built_in(const char* name, const std::string& overrides = "{}") {
  return make_target(load_kernels(name).front(), overrides);
}

TEST(Decode, AfterAPrefillEqualsOnePrefill) {
  EXPECT_EQ(fault_in_handover(built_in("delta-prefill-cpu-chunked"), built_in("delta-decode-cpu")),
            std::nullopt);
}

TEST(DecodeFamilies, RollbackGoesOnFromEveryAcceptedCount) {
  const Target target = built_in("delta-decode-cpu");
  const Plan plan =
      make_plan(RecipeSource(target.declaration, {}), {decode_operation().family("rollback")});
  const Calls calls = decode_operation().generate(plan.cases.front().recipe);
  std::set<int64_t> accepted;
  for (const DecodeProblem::Store& store : decode_problem_of(calls.at(0)).stores) {
    for (const Call& later : {calls.at(1), calls.at(2)}) {
      if (decode_problem_of(later).slots[store.sequence] == store.slot)
        accepted.insert(store.tokens);
    }
  }
  EXPECT_THAT(accepted, testing::ElementsAre(1, 2, 3, 4));
}

// It takes slot 0 for an ordinary one.
TEST(DecodeOperation, AKernelWithoutAReservedSlotFailsWhereOneIsDeclared) {
  const CheckOptions options{.families = {"padding"}, .shrink = false};
  const Report report =
      check(built_in("delta-decode-cpu", R"({"conventions": {"slot_zero": "padding"}})"), options);
  ASSERT_FALSE(report.failures.empty());
  EXPECT_THAT(report.failures[0].summary, testing::HasSubstr("changed slot 0 of pool"));
  EXPECT_EQ(
      check(built_in("delta-decode-cpu", R"({"conventions": {"slot_zero": "scratch"}})"), options)
          .status(),
      Status::passed);
}

TEST(DecodeOperation, AFirstCallNeedsThePool) {
  const Target target = built_in("delta-decode-cpu");
  const Plan plan =
      make_plan(RecipeSource(target.declaration, {}), {decode_operation().family("slots")});
  Case test_case{.calls = decode_operation().generate(plan.cases.front().recipe),
                 .generated = false};
  test_case.calls.front().inputs.erase("pool");
  EXPECT_REJECTED(check(target, {.inputs = {test_case}}), "the input pool is missing");
}

}  // namespace
}  // namespace assay::delta
