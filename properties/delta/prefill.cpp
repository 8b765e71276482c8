#include "assay/properties/delta/prefill.h"

#include "assay/properties/delta/layer_inputs.h"
#include "assay/properties/delta/prefill_presets.h"
#include "assay/properties/delta/prefill_properties.h"
#include "assay/properties/delta/prefill_slips.h"
#include "assay/properties/delta/swaps.h"
#include "assay/properties/delta/words.h"
#include "assay/properties/stream/aliases.h"
#include "assay/properties/stream/axes.h"
#include "assay/properties/stream/families.h"
#include "assay/properties/stream/inputs.h"
#include "assay/properties/stream/shrinking.h"
#include "assay/properties/stream/stream.h"
#include "assay/properties/stream/workloads.h"
#include "assay/reference/delta/prefill.h"

namespace assay::delta {
namespace {

PrefillProblem checked(const Call& call, const std::optional<HonestModel>& model = std::nullopt) {
  const Call plain = made_plain(call, model);
  return {plain.inputs, plain.options, plain.conventions};
}

TensorMap solve_call(const Operation& /*operation*/, const Call& call,
                     const std::optional<HonestModel>& model) {
  const PrefillProblem problem = checked(call, model);
  const auto exact = model || !is_plain(call) ? std::nullopt : solve_swaps(problem);
  if (exact) return *exact;
  TensorMap results =
      model ? prefill_model(problem, model->precision, model->index) : prefill(problem);
  if (const int64_t spare = spare_tokens(call); spare > 0)
    results["o"] = with_spare_rows(results["o"], spare);
  return results;
}

Extras prefill_extras() {
  return {
      .generate =
          [](const Recipe& recipe) {
            Call call =
                is_word_family(recipe.family) ? generate_words(recipe) : generate_prefill(recipe);
            add_layer_inputs(recipe, call);
            return Calls{call};
          },
      .with_traits = with_stream_traits,
      .describe =
          [](const Call& call) {
            const PrefillProblem p = checked(call);
            return describe_stream(call, p).with({{"initial_state", p.initial_state.has_value()},
                                                  {"raw_gates", call.inputs.contains("A_log")},
                                                  {"spare_rows", spare_tokens(call) > 0}});
          },
      .to_kernel_types = to_stream_types,
      .check_knobs = check_stream_knobs,
      .seconds_to_judge = seconds_to_judge_stream,
      .least_cost = least_prefill_cost,
      .phrase = [](const Calls& calls) { return phrase_stream(calls[0], checked(calls[0])); },
      .outputs = [](const Call& call) -> TensorTypes {
        const PrefillProblem p = checked(call);
        return {{"o", {p.v.dtype(), {call.inputs.at("q").extent(0), p.value_heads, p.value_dim}}},
                {"final_state", {DType::fp32, p.state_shape()}}};
      },
      .check_conventions = Conventions::parse,
      .adapt =
          [](const Call& call, const Settings& conventions) {
            return adapt_stream(call, checked(call), Conventions::parse(conventions));
          },
      .smaller = smaller_prefills,
      .cuts = [](const Call& call) { return is_plain(call) ? prefill_cuts(call) : Cuts{}; },
      .locate = [](const Call& call, const std::string& tensor, const Shape& /*shape*/,
                   int64_t index) -> std::optional<std::string> {
        if (tensor != "o") return std::nullopt;
        const PrefillProblem p = checked(call);
        return locate_in_rows(p, p.output_shape(), index);
      },
      .slips =
          [](const Calls& calls, const Results& results) {
            const bool can_guess = calls.size() == 1 && is_plain(calls.front());
            return can_guess ? prefill_slips(calls.front(), results.front()) : std::vector<Slip>{};
          }};
}

// Only delta.prefill takes what layer_inputs.h describes.
Operation with_layer_inputs(Operation operation) {
  const Settings raw{{"raw_gates", true}, {"gate", true}};
  for (const char* name : {"A_log", "dt_bias"}) {
    operation.tensors.push_back(
        {.name = name, .axes = "HV", .dtype = DType::fp32, .when = raw, .strided = false});
  }
  for (const char* name : {"raw_gates", "spare_rows"})
    operation.knobs.push_back({name, {false, true}, {false}, KnobCost::recompiles, true});
  for (Family& family : operation.families) {
    if (!has_usual_gates(family.name)) family.needs.set("raw_gates", false);
  }
  operation.families.insert(
      operation.families.end(),
      {{.name = "raw-gates", .summary = "g before its softplus, out to 100", .needs = raw},
       {.name = "spare-rows",
        .summary = "rows of NaN after the last sequence",
        .needs = {{"spare_rows", true}, {"packed", true}},
        .sweeps = {{"lengths", as_lists({{61}, {40, 24}, {3, 126}})}}}});
  operation.families.push_back(repeated_sequences());
  operation.families.back().needs.set("spare_rows", false);
  for (Family family : word_families()) {
    family.needs = family.needs.with({{"raw_gates", false}, {"spare_rows", false}});
    operation.families.push_back(family);
  }
  for (Property& property : operation.properties) {
    property.check = [check = property.check](Trial& trial) {
      return is_plain(trial.calls().front()) ? check(trial) : PropertyOutcome::not_applicable();
    };
  }
  return operation;
}

}  // namespace

Operation prefill_description() {
  const TensorSpec state{.name = "initial_state",
                         .axes = "N HV K V",
                         .dtype = DType::fp32,
                         .when = {{"initial_state", true}}};
  std::vector<TensorSpec> tensors = stream_tensors({{"gate", true}});
  tensors.insert(tensors.end(), {state,
                                 {"cu_seqlens", {}, Kind::offsets},
                                 output("o", "T HV V"),
                                 output("final_state", state.axes, DType::fp32)});
  return {.name = "delta.prefill",
          .summary = "the gated delta rule and DeltaProduct over whole sequences",
          .axes = stream_axes(true),
          .tensors = tensors,
          .packing = Packing{"T", "N"},
          .forms = call_by_call(solve_call),
          .models = kModels,
          .uses_tensor_cores = true,
          .roundings = stream_roundings(),
          .small_case = {{"initial_state", true},
                         {"gate", true},
                         {"lengths", Integers{35, 2, 33}},
                         {"key_heads", int64_t{2}},
                         {"group", int64_t{1}}},
          .knobs = prefill_knobs(),
          .traits = {"square"},
          .families = prefill_families(),
          .properties = prefill_properties(),
          .variants = prefill_variants(),
          .presets = prefill_presets(),
          .workloads = prefill_workloads(),
          .probes = prefill_probes(),
          .aliases = prefill_aliases(),
          .own = prefill_extras()};
}

const Operation& prefill_operation() {
  static const Operation operation = complete(with_layer_inputs(prefill_description()));
  return operation;
}

}  // namespace assay::delta
