#include "assay/properties/delta/backward_contract.h"

#include <fmt/core.h>

#include <algorithm>

#include "assay/properties/delta/axes.h"
#include "assay/properties/delta/backward_cases.h"
#include "assay/properties/delta/batch_properties.h"
#include "assay/properties/delta/prefill_contract.h"
#include "assay/properties/delta/slices.h"
#include "assay/properties/delta/stream.h"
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

Dialect backward_dialect() {
  Dialect dialect = prefill_contract().outline().dialect;
  std::erase_if(dialect.names, [](const auto& item) {
    return item.second == "o" || item.second == "final_state";
  });
  for (const char* name : {"do", "dout", "grad_o", "grad_output"}) dialect.names[name] = "d_o";
  for (const char* name : {"dht", "grad_final_state"}) dialect.names[name] = "d_final_state";
  return dialect;
}

std::vector<Probe> backward_probes() {
  std::vector<Probe> probes = prefill_contract().outline().probes;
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

Contract::Outline backward_outline() {
  const Contract::Outline& forward = prefill_contract().outline();
  std::vector<TensorSpec> tensors{{"d_o"}, {"d_final_state"}};
  for (const TensorSpec& spec : forward.tensors) {
    if (spec.role == Role::input) tensors.push_back(spec);
  }
  for (const char* name : {"d_q", "d_k", "d_v", "d_beta", "d_g", "d_initial_state"})
    tensors.push_back({name, Role::output});
  return {
      .name = "delta.backward",
      .summary = "the gradients of delta.prefill",
      .tensors = tensors,
      .knobs = backward_knobs(),
      .traits = forward.traits,
      .families = backward_families(),
      .properties = {{"anticausal", "an earlier d_o leaves later gradients' bits alone",
                      is_anticausal},
                     {"loss-scale", "gradients grow with the upstream ones", scales_with_upstream},
                     packed_separate(problem_of),
                     fresh_offsets(problem_of),
                     batch_invariant(problem_of)},
      .variants = backward_variants(),
      .presets = differentiable(forward.presets),
      .workloads = backward_workloads(),
      .probes = backward_probes(),
      .dialect = backward_dialect(),
      .models = kModels,
      .uses_tensor_cores = true,
      .axes = stream_axes(true)};
}

class BackwardContract : public Contract {
 public:
  BackwardContract() : Contract(backward_outline()) {}

  Calls generate(const Recipe& recipe) const override { return {generate_backward(recipe)}; }
  Settings with_traits(const Settings& knobs) const override { return with_stream_traits(knobs); }
  double bytes(const Settings& knobs) const override { return 2 * forward_.bytes(knobs); }
  double seconds_to_judge(const Settings& knobs) const override {
    return 3 * seconds_to_judge_stream(knobs);
  }

  // Each input is read and each gradient written, and each product has two for its gradients.
  Cost least_cost(const Settings& knobs) const override {
    const Cost forward = forward_.least_cost(knobs);
    const Settings s = with_traits(knobs);
    const double o = s.number("tokens") * s.number("value_heads") * s.number("value_dim") *
                     static_cast<double>(size_of(parse_dtype(s.text("dtype"))));
    return {.bytes = 2 * forward.bytes - o, .flops = 2 * forward.flops};
  }

  Settings describe(const Call& call) const override {
    const BackwardProblem p = checked(call);
    return describe_stream(call, p.forward)
        .with({{"initial_state", p.forward.initial_state.has_value()},
               {"d_final_state", p.d_final_state.has_value()}});
  }

  std::string phrase(const Calls& calls) const override {
    return phrase_stream(calls.front(), problem_of(calls.front()));
  }

  void check_conventions(const Settings& conventions) const override {
    require_differentiable(Conventions::parse(conventions));
  }

  Call adapt(const Call& call, const Settings& conventions) const override {
    Call result = adapt_stream(call, problem_of(call), Conventions::parse(conventions));
    result.conventions = conventions;
    return result;
  }

  std::map<std::string, TensorType> outputs(const Call& call) const override {
    std::map<std::string, TensorType> types;
    for (const auto& [name, input] : checked(call).differentiated())
      types[name] = {input.dtype(), input.shape()};
    return types;
  }

  std::vector<Settings> smaller(const Settings& knobs) const override {
    return forward_.smaller(knobs);
  }
  std::vector<std::function<Calls()>> cuts(const Calls& calls) const override {
    return forward_.cuts(calls);
  }

  Results reference(const Calls& calls) const override {
    Results results;
    for (const Call& call : calls) {
      const BackwardProblem problem = checked(call);
      TensorMap& gradients = results.emplace_back(backward(problem));
      if (!has_exact_gradients(call)) continue;
      for (const auto& [name, input] : problem.differentiated()) {
        if (name == "d_v" || name == "d_initial_state")
          gradients[name] = gradients[name].to(input.dtype());
      }
    }
    return results;
  }

  Results model(const Calls& calls, const Precision& precision, int index) const override {
    Results results;
    for (const Call& call : calls)
      results.push_back(backward_model(checked(call), precision, index));
    return results;
  }

  JudgeKind judge_kind(const Call& /*call*/, const std::string& tensor,
                       const TensorMap& truth) const override {
    return exact_unless_wide(truth.at(tensor));
  }

  std::vector<Block> blocks(const Call& call, const std::string& /*tensor*/,
                            const Shape& shape) const override {
    return shape.size() == 4 ? state_blocks(shape) : row_blocks(problem_of(call), shape);
  }

  std::string locate(const Call& call, const std::string& tensor, const Shape& shape,
                     int64_t index) const override {
    return shape.size() == 4 ? Contract::locate(call, tensor, shape, index)
                             : locate_in_rows(problem_of(call), shape, index);
  }

  std::vector<Rival> rivals(const Calls& calls, const Results& /*results*/) const override {
    return rivals_that_ignore({"d_final_state", "l2norm", "scale"}, calls);
  }

 private:
  const Contract& forward_ = prefill_contract();
};

}  // namespace

const Contract& backward_contract() {
  static const BackwardContract contract;
  return contract;
}

}  // namespace assay::delta
