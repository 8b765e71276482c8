#include "assay/properties/delta/backward.h"

#include <fmt/core.h>

#include <algorithm>

#include "assay/properties/delta/backward_cases.h"
#include "assay/properties/delta/batch_properties.h"
#include "assay/properties/delta/prefill.h"
#include "assay/properties/stream/axes.h"
#include "assay/properties/stream/slices.h"
#include "assay/properties/stream/stream.h"
#include "assay/reference/delta/backward.h"

namespace assay::delta {
namespace {

BackwardProblem checked(const Call& call) { return {call.inputs, call.options, call.conventions}; }

PropertyOutcome is_anticausal(Trial& trial) {
  const Call& call = trial.calls().front();
  const PrefillProblem stream = problem_of(call);
  const auto present = inner_token(stream);
  if (!present) return PropertyOutcome::not_applicable();
  Call other = call;
  other.inputs["d_o"] =
      with_rows_changed(call.inputs.at("d_o"), 0, *present, [](std::vector<double>& row) {
        for (double& x : row) x *= -5;
      });
  const int64_t first = *present * stream.updates;
  return keeps_bits(
      trial, other,
      [&](const TensorMap& gradients) {
        return gradients.at("d_v").slice(0, first, stream.v.extent(0));
      },
      [&](int64_t row) {
        return fmt::format("d_v changes at token {} when only d_o before token {} changes",
                           (first + row) / stream.updates, *present);
      });
}

// Training multiplies the loss by a large power of two, or divides it by the number of tokens.
PropertyOutcome scales_with_upstream(Trial& trial) {
  if (trial.calls().front().inputs.at("v").dtype() == DType::fp16)
    return PropertyOutcome::not_applicable();
  constexpr double kFactor = 0x1p24;
  Call call = trial.calls().front();
  for (auto& [name, tensor] : call.inputs) {
    if (name.starts_with("d_")) tensor = scaled(tensor, kFactor);
  }
  Results results = trial.run({call});
  for (auto& [name, gradient] : results.front()) gradient = scaled(gradient, 1 / kFactor);
  return trial.judge(results, "with the upstream gradients 2^24 times as large");
}

Aliases backward_aliases() {
  Aliases aliases = prefill_operation().aliases;
  std::erase_if(aliases.names, [](const auto& item) {
    return item.second == "o" || item.second == "final_state";
  });
  for (const char* name : {"do", "dout", "grad_o", "grad_output"}) aliases.names[name] = "d_o";
  for (const char* name : {"dht", "grad_final_state"}) aliases.names[name] = "d_final_state";
  return aliases;
}

std::vector<Probe> backward_probes() {
  std::vector<Probe> probes = prefill_operation().probes;
  for (Probe& probe : probes) {
    std::erase_if(probe.choices, [](const Settings& choice) {
      return choice.has("gate") && choice.text("gate") == "linear";
    });
  }
  return probes;
}

// The presets are the forward pass's. Their adapters differentiate the function with autograd.
std::vector<Preset> differentiable(std::vector<Preset> presets) {
  std::erase_if(presets, [](const Preset& preset) {
    return preset.name == "flashinfer" || preset.name == "sglang";
  });
  return presets;
}

TensorMap solve_call(const Operation& /*operation*/, const Call& call,
                     const std::optional<HonestModel>& model) {
  const BackwardProblem problem = checked(call);
  if (model) return backward_model(problem, model->precision, model->index);
  TensorMap gradients = backward(problem);
  if (!has_exact_gradients(call)) return gradients;
  for (const auto& [name, input] : problem.differentiated()) {
    if (name == "d_v" || name == "d_initial_state")
      gradients[name] = gradients[name].to(input.dtype());
  }
  return gradients;
}

// Each input is read and each gradient written, and each product has two for its gradients.
Cost least_backward_cost(const Settings& knobs) {
  const Cost forward = prefill_operation().least_cost(knobs);
  const Settings s = with_stream_traits(knobs);
  const double o = s.number("tokens") * s.number("value_heads") * s.number("value_dim") *
                   static_cast<double>(size_of(parse_dtype(s.text("dtype"))));
  return {.bytes = 2 * forward.bytes - o, .flops = 2 * forward.flops};
}

void replace_extras(Extras& own) {
  own.generate = [](const Recipe& recipe) { return Calls{generate_backward(recipe)}; };
  own.describe = [](const Call& call) {
    const BackwardProblem p = checked(call);
    return describe_stream(call, p.forward)
        .with({{"initial_state", p.forward.initial_state.has_value()},
               {"d_final_state", p.d_final_state.has_value()}});
  };
  own.seconds_to_judge = [](const Settings& knobs) { return 3 * seconds_to_judge_stream(knobs); };
  own.least_cost = least_backward_cost;
  own.phrase = [](const Calls& calls) { return phrase_stream(calls[0], problem_of(calls[0])); };
  own.outputs = {};
  own.check_conventions = [](const Settings& conventions) {
    require_differentiable(Conventions::parse(conventions));
  };
  own.adapt = [](const Call& call, const Settings& conventions) {
    return adapt_stream(call, problem_of(call), Conventions::parse(conventions));
  };
  own.locate = [](const Call& call, const std::string& /*tensor*/, const Shape& shape,
                  int64_t index) {
    return shape.size() == 4 ? std::nullopt
                             : std::optional(locate_in_rows(problem_of(call), shape, index));
  };
  own.slips = [](const Calls& calls, const Results& /*results*/) {
    return slips_that_ignore({"d_final_state", "l2norm", "scale"}, calls);
  };
}

Operation described() {
  Operation operation = backward_of(prefill_description());
  operation.name = "delta.backward";
  operation.takes_forward_functions = true;
  std::ranges::find(operation.tensors, "d_final_state", &TensorSpec::name)->when = {
      {"d_final_state", true}};
  operation.forms = call_by_call(solve_call);
  operation.small_case.set("d_final_state", true);
  operation.knobs = backward_knobs();
  operation.families = backward_families();
  operation.properties = {
      {"anticausal", "an earlier d_o leaves later gradients' bits alone", is_anticausal},
      {"loss-scale", "gradients grow with the upstream ones", scales_with_upstream},
      packed_separate(problem_of),
      fresh_offsets(problem_of),
      batch_invariant(problem_of)};
  operation.variants = backward_variants();
  operation.presets = differentiable(operation.presets);
  operation.workloads = backward_workloads();
  operation.probes = backward_probes();
  operation.aliases = backward_aliases();
  replace_extras(operation.own);
  operation = complete(operation);
  // A case costs four times the forward pass's.
  for (Family& family : operation.families) {
    if (!family.borrows_values || family.name == "strides" || !family.stretches.empty()) continue;
    if (family.sweeps.empty()) family.cases = std::min(family.cases, 3);
    family.prefers = family.prefers.with({{"key_dim", int64_t{16}}, {"value_dim", int64_t{16}}});
  }
  return operation;
}

}  // namespace

const Operation& backward_operation() {
  static const Operation operation = described();
  return operation;
}

}  // namespace assay::delta
