#include "assay/properties/delta/prefill.h"

#include <rapidcheck.h>

#include <cmath>
#include <span>

#include "assay/core/testing.h"
#include "assay/properties/arbitrary_case.h"
#include "assay/properties/catalogue.h"
#include "assay/properties/delta/swaps.h"
#include "assay/properties/engine/case_file.h"
#include "assay/properties/engine/check.h"
#include "assay/properties/engine/plan.h"
#include "assay/properties/stream/slices.h"
#include "assay/reference/delta/prefill.h"
#include "assay/report/text.h"

namespace assay::delta {
namespace {

Declaration declared(const std::string& json = "{}") {
  return parse_declaration({R"({"op": "delta.prefill"})", json}, operations());
}

Case case_of(const std::string& family, int64_t index, const Settings& knobs = {}) {
  return assay::case_of(declared(), family, knobs, index);
}

Schedule arbitrary_schedule() {
  return {.form = *rc::gen::element(Form::direct, Form::wy),
          .chunk_rows = *rc::gen::element<int64_t>(1, 3, 16, 64),
          .align_to_end = *rc::gen::arbitrary<bool>(),
          .other_operand = *rc::gen::arbitrary<bool>(),
          .blockwise_inverse = *rc::gen::arbitrary<bool>()};
}

// Small enough for 50 digits.
Call arbitrary_small_call() {
  const Declaration small =
      declared(R"({"domain": {"key_dim": [2, 5], "value_dim": [1, 3], "key_heads": [1, 2],
                                                    "group": [1, 2], "tokens": {"max": 80}, "sequences": {"max": 3}}})");
  const Case test_case = arbitrary_case(small, 1e6);
  RC_PRE(test_case.recipe.family != "nan-neighbour");
  return test_case.calls.front();
}

// The reference behind the plugin header, reading its tensors by the conventions in `context`.
assay_status run_reference(void* context, const assay_call* call) {
  Call problem{.conventions = *static_cast<Settings*>(context)};
  for (const assay_option& option : std::span(call->options, call->option_count)) {
    problem.options.set(option.name, option.name == std::string("scale")
                                         ? Value(option.value)
                                         : Value(option.value != 0));
  }
  const auto shape_of = [](const assay_tensor& t) { return Shape(t.shape, t.shape + t.rank); };
  const auto strides_of = [](const assay_tensor& t) {
    return Shape(t.strides, t.strides + t.rank);
  };
  for (const assay_tensor& t : std::span(call->tensors, call->tensor_count)) {
    if (prefill_operation().tensor(t.name)->role != Role::input) continue;
    const Tensor copy(static_cast<DType>(t.dtype), shape_of(t));
    copy_strided(copy.shape(), size_of(copy.dtype()), static_cast<std::byte*>(t.data),
                 strides_of(t), copy.bytes().data(), contiguous_strides(copy.shape()));
    problem.inputs[t.name] = copy;
  }
  for (const auto& [name, truth] : prefill(problem_of(problem))) {
    const assay_tensor& t = *assay_find_tensor(call, name.c_str());
    const Tensor rounded = truth.to(static_cast<DType>(t.dtype));
    copy_strided(shape_of(t), size_of(rounded.dtype()), rounded.bytes().data(),
                 contiguous_strides(shape_of(t)), static_cast<std::byte*>(t.data), strides_of(t));
  }
  return ASSAY_OK;
}

Target reference_target(Settings& conventions, const std::string& overrides = "{}") {
  Kernel kernel;
  kernel.functions.name = "the reference";
  kernel.functions.declaration =
      R"({"op": "delta.prefill", "precision": "fp32", "promises": ["deterministic", "batch-invariant"]})";
  kernel.functions.run = run_reference;
  kernel.functions.context = &conventions;
  return make_target(kernel, overrides);
}

TEST(PrefillReference, FormsAgreeAtFiftyDigits) {
  EXPECT_TRUE(rc::check([] {
    RC_ASSERT(precise_difference(problem_of(arbitrary_small_call()), {}, arbitrary_schedule()) <
              1e-40);
  }));
}

TEST(PrefillReference, DoubleAgreesWithFiftyDigits) {
  EXPECT_TRUE(rc::check([] {
    const PrefillProblem problem = problem_of(arbitrary_small_call());
    const TensorMap fast = prefill(problem);
    for (const auto& [name, precise] : prefill_precise(problem)) {
      double largest = 1;
      for (const double x : precise.values()) largest = std::max(largest, std::abs(x));
      for (int64_t i = 0; i < precise.size(); ++i) {
        RC_ASSERT(std::abs(fast.at(name).get(i) - precise.get(i)) < 1e-11 * largest);
      }
    }
  }));
}

TEST(PrefillReference, HasEveryProperty) {
  Settings conventions;
  EXPECT_TRUE(holds_on_arbitrary_cases(reference_target(conventions)));
}

TEST(CpuKernels, HaveEveryProperty) {
  for (const Kernel& kernel : built_in_kernels("cpu")) {
    if (!kernel.address.starts_with("delta-")) continue;
    EXPECT_TRUE(holds_on_arbitrary_cases(make_target(kernel)));
  }
}

TEST(Conventions, AKernelPassesWithItsOwnAndFailsWithout) {
  const CheckOptions options{.families = {"head-groups", "faint-rows", "resets", "exact-swaps"},
                             .stop_at_failure = true,
                             .shrink = false};
  for (const char* json :
       {R"({"conventions": {"state": "vk"}, "domain": {"square": true}})",
        R"({"conventions": {"gate": "linear"}})", R"({"conventions": {"heads": "tiled"}})",
        R"({"conventions": {"norm": "max"}})", R"({"conventions": {"epsilon": 1e-5}})"}) {
    Settings conventions = declared(json).conventions;
    Target target = reference_target(conventions, json);
    const Report report = check(target, options);
    EXPECT_EQ(report.status(true), Status::passed) << to_text(report);
    target.declaration.conventions = {};
    EXPECT_EQ(check(target, options).status(), Status::failed) << json;
  }
}

TEST(Swaps, TheQuickAnswerIsTheReferencesAndEveryModelsToTheBit) {
  for (int64_t index = 0; index < 4; ++index) {
    const Call call = case_of("exact-swaps", index, {{"dtype", std::string("bf16")}}).calls.front();
    const PrefillProblem problem = problem_of(call);
    const Results quick{solve_swaps(problem).value_or(TensorMap{})};
    ASSERT_EQ(quick[0].at("o").dtype(), DType::bf16);
    EXPECT_FALSE(first_different_tensor(quick, {prefill(problem)}));
    // The first model errs on purpose where terms cancel. The last has its form.
    for (int model = 1; model < kModels; ++model) {
      EXPECT_FALSE(first_different_tensor(
          quick, {prefill_model(problem, {.level = PrecisionClass::narrow_state}, model)}));
    }
  }
}

TEST(Swaps, AnyOtherValueMakesACaseOrdinary) {
  for (const char* name : {"q", "k", "v", "beta", "g", "initial_state"}) {
    Call call = case_of("exact-swaps", 0, {{"gate", true}, {"initial_state", true}}).calls.front();
    call.inputs[name].set(call.inputs[name].size() - 1, -0.5);
    EXPECT_FALSE(solve_swaps(problem_of(call))) << name;
  }
}

TEST(PrefillInputs, AShorterCaseKeepsTheValuesOfALongerOne) {
  for (const char* family : {"ordinary", "exact-swaps", "four-keys"}) {
    const Call longer = case_of(family, 1, {{"lengths", Integers{50}}}).calls.front();
    const Call shorter = case_of(family, 1, {{"lengths", Integers{20}}}).calls.front();
    EXPECT_FALSE(
        first_different_tensor({select_pieces(longer, {{0, 0, 20}}).inputs}, {shorter.inputs}));
  }
}

// A change here changes what every seed means, and what a case that is stored as a recipe holds.
TEST(PrefillInputs, AreTheSameOnEveryMachine) {
  // A name is a hash of the tensors and the knobs, of which these two change no value.
  const auto name_of_first = [](const char* family) {
    Case first = case_of(family, 0);
    for (const char* knob : {"raw_gates", "spare_rows"}) first.recipe.knobs.erase(knob);
    return file_name(first);
  };
  EXPECT_EQ(name_of_first("ordinary"), "ordinary-86482e01.safetensors");
  EXPECT_EQ(name_of_first("exact-swaps"), "exact-swaps-06c13498.safetensors");
}

TEST(PrefillFamilies, HugeOnesPassThirtyOneBitsAndAreAnOptIn) {
  const Declaration declaration = declared();
  const auto families = select_families(prefill_operation(), {"huge-tokens", "huge-states"});
  EXPECT_TRUE(make_plan(RecipeSource(declaration, {}), families).cases.empty());
  const Plan plan = make_plan(RecipeSource(declaration, {.huge = true}), families);
  ASSERT_EQ(plan.cases.size(), 3U);
  for (const auto& [recipe, with_properties] : plan.cases) {
    const Settings s = prefill_operation().with_traits(recipe.knobs);
    const int64_t rows = recipe.family == "huge-tokens"
                             ? s.integer("tokens")
                             : s.integer("sequences") * s.integer("key_dim");
    EXPECT_GT(rows * s.integer("value_heads") * s.integer("value_dim"), int64_t{1} << 31);
  }
}

TEST(PrefillOperation, RejectsTypesThatNoKernelGets) {
  Call call = case_of("ordinary", 0, {{"dtype", std::string("bf16")}}).calls.front();
  call.inputs["k"] = call.inputs["k"].to(DType::fp16);
  EXPECT_REJECTED(prefill_operation().describe(call), "k has type fp16, but must be bf16, as v is");
}

}  // namespace
}  // namespace assay::delta
