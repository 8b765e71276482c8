// pace.quantize and pace.dequantize.
#include <fmt/core.h>

#include <cmath>

#include "assay/core/error.h"
#include "assay/properties/delta/stream.h"
#include "assay/properties/engine/runner.h"
#include "assay/properties/pace/contracts.h"
#include "assay/properties/pace/state_cases.h"
#include "assay/properties/pace/ties.h"
#include "assay/report/text.h"

namespace assay::pace {
namespace {

// They differ only in the last place of a rotation's factor, and in their grids.
constexpr int kStateModels = 4;

std::vector<assay::Axis> state_axes() {
  const Settings others{{"sequences", int64_t{1}},
                        {"heads", int64_t{1}},
                        {"key_dim", int64_t{64}},
                        {"value_dim", int64_t{64}}};
  return {{"heads", {32, 131}, others},
          {"sequences", {131}, others},
          {"key_dim", {192}, others},
          {"value_dim", {192}, others}};
}

class StateContract : public Contract {
 public:
  StateContract(const char* name, const char* summary, const std::vector<TensorSpec>& tensors,
                const char* states)
      : Contract(
            {.name = name,
             .summary = summary,
             .tensors = tensors,
             .knobs = state_knobs(),
             .families = state_families(states),
             .variants =
                 {{{"heads", int64_t{5}}, {"key_dim", int64_t{128}}, {"value_dim", int64_t{128}}},
                  {{"heads", int64_t{2}}, {"key_dim", int64_t{64}}, {"value_dim", int64_t{128}}}},
             .presets = format_presets(state_knobs(), false),
             .workloads = state_workloads(),
             .dialect = {.to_kernel_types = convert_state_inputs},
             .models = kStateModels,
             .words = format_words(),
             .axes = state_axes()}) {}

  virtual StateProblem problem_of(const Call& call) const = 0;

  Settings with_traits(const Settings& knobs) const override {
    state_format_of(knobs);
    return knobs;
  }

  double bytes(const Settings& knobs) const override { return 10 * entries(knobs); }

  double seconds_to_judge(const Settings& knobs) const override { return 5e-7 * entries(knobs); }

  Cost least_cost(const Settings& knobs) const override {
    const StateFormat format = state_format_of(knobs);
    const Quantizer& q = format.quantizer;
    const double wide_share = knobs.text("wide") == "none" ? 0 : 0.25;
    const double bits = q.bits + wide_share * (format.wide_bits - q.bits);
    const double groups = static_cast<double>(element_count(q.scale_shape(format.shape))) /
                          static_cast<double>(format.shape.size());
    return {entries(knobs) * (32 + bits + groups * (q.grid == Grid::affine ? 16 + bits : 16)) / 8,
            0};
  }

  Settings describe(const Call& call) const override {
    const StateProblem p = problem_of(call);
    if (p.leading.size() != 2)
      reject("a kernel's states are [N, HV, K, V], not {}", to_string(p.state_shape()));
    require_types(call.inputs, p.stored_types());
    require_types(call.inputs, {{"state", {DType::fp32, {}}}, {"wide", {DType::boolean, {}}}});
    return describe_format(p.format).with({{"sequences", p.sequences()},
                                           {"heads", p.format.heads},
                                           {"key_dim", p.format.shape.key_dim},
                                           {"value_dim", p.format.shape.value_dim}});
  }

  std::string phrase(const Calls& calls) const override {
    const StateProblem p = problem_of(calls.front());
    return fmt::format("{} of {}, K = {}, V = {}, {}", counted(p.sequences(), "sequence"),
                       counted(p.format.heads, "head"), p.format.shape.key_dim,
                       p.format.shape.value_dim, phrase_format(p.format));
  }

  void check_conventions(const Settings& conventions) const override { is_packed(conventions); }

  Call adapt(const Call& call, const Settings& conventions) const override {
    Call result = call;
    result.conventions = conventions;
    if (!is_packed(conventions)) return result;
    StateProblem problem = problem_of(call);
    try {
      problem.packed = true;
      problem.stored_types();
    } catch (const InputError& error) {
      throw NotOffered(error.what());
    }
    pack_inputs(problem, result);
    return result;
  }

 private:
  // `problem` is packed, but its tensors are still plain.
  virtual void pack_inputs(const StateProblem& /*problem*/, Call& /*call*/) const {}

  static double entries(const Settings& knobs) {
    return knobs.number("sequences") * knobs.number("heads") * knobs.number("key_dim") *
           knobs.number("value_dim");
  }
};

std::vector<double> state_at(const Tensor& states, const StateFormat& format, int64_t index) {
  std::vector<double> state(format.shape.size());
  states.read(index * std::ssize(state), state);
  return state;
}

// compute(rounding) is a state's worth of numbers: exact ones for null, and otherwise a model's.
Uncertain uncertain(const StateFormat& format, const Precision& precision,
                    const std::function<std::vector<double>(const Rounding*)>& compute) {
  Uncertain result(compute(nullptr), format.shape.value_dim, format.quantizer.axis == Axis::value);
  for (int model = 0; model < kStateModels; ++model) {
    const Rounding rounding(precision.level, DType::fp32, model);
    result.add_model(compute(&rounding));
  }
  return result;
}

// The output "dequantized" must be what the kernel's own codes stand for.
std::optional<Complaint> judge_values(const std::vector<double>& given, const Uncertain& wanted,
                                      bool is_exact, int64_t columns) {
  for (int64_t i = 0; i < wanted.size(); ++i) {
    const double exact = wanted.exact(i);
    if (given[i] == exact || (!std::isfinite(exact) && (!is_exact || std::isnan(given[i]))))
      continue;
    if (!is_exact && std::abs(given[i] - exact) <= wanted.allowance(i)) continue;
    return Complaint{"dequantized", "is not what the codes stand for",
                     fmt::format("row {}, column {}: {:.8g}, not {:.8g}", i / columns, i % columns,
                                 given[i], exact)};
  }
  return std::nullopt;
}

class QuantizeContract : public StateContract {
 public:
  QuantizeContract()
      : StateContract("pace.quantize", "rounds recurrent states to a few bits an entry",
                      {{"state"},
                       {"wide", Role::input, false},
                       {"codes", Role::output, false},
                       {"scales", Role::output, false},
                       {"zero_points", Role::output, false},
                       {"dequantized", Role::output},
                       {"packed", Role::output}},
                      "state") {}

  StateProblem problem_of(const Call& call) const override {
    return StateProblem::to_quantize(call.inputs, call.options, call.conventions);
  }

  Calls generate(const Recipe& recipe) const override { return {generate_states(recipe)}; }

  std::map<std::string, TensorType> outputs(const Call& call) const override {
    const StateProblem p = problem_of(call);
    std::map<std::string, TensorType> types;
    for (const auto& [name, type] : p.stored_types()) types[name] = {type.first, type.second};
    if (!p.packed) types["dequantized"] = {DType::fp32, p.state_shape()};
    return types;
  }

  Results reference(const Calls& calls) const override {
    Results results;
    for (const Call& call : calls) results.push_back(quantize(problem_of(call)));
    return results;
  }

  Results model(const Calls& calls, const Precision& /*precision*/, int /*index*/) const override {
    return reference(calls);
  }

  JudgeKind judge_kind(const Call& /*call*/, const std::string& /*tensor*/,
                       const TensorMap& /*truth*/) const override {
    return JudgeKind::custom;
  }

  std::optional<Complaint> judge_custom(const Call& call, const TensorMap& outputs,
                                        const Precision& precision) const override {
    const StateProblem p = problem_of(call);
    const StateFormat& format = p.format;
    const StateStore store = p.store(outputs);
    return first_complaint(p.states(), [&](int64_t index) -> std::optional<Complaint> {
      const int64_t head = index % format.heads;
      const QuantizedState stored = store.read(index / format.heads, head);
      const std::vector<double> state = state_at(p.tensors.at("state"), format, index);
      const auto before = [&](const Rounding* r) { return rotated(state, format, head, r); };
      const auto after = [&](const Rounding* r) { return values_of(stored, format, head, r); };
      auto fault = p.has_no_sums()
                       ? compare_states(
                             format.quantize(std::vector<float>(state.begin(), state.end()), head),
                             stored, format.shape)
                       : judge_state(uncertain(format, precision, before), stored, format, head);
      if (!fault && !p.packed) {
        fault = judge_values(
            state_at(outputs.at("dequantized"), format, index),
            p.has_no_sums() ? Uncertain(after(nullptr)) : uncertain(format, precision, after),
            p.has_no_sums(), format.shape.value_dim);
      }
      if (!fault) return std::nullopt;
      return placed(*fault, fmt::format("sequence {}, head {}", index / format.heads, head));
    });
  }
};

class DequantizeContract : public StateContract {
 public:
  DequantizeContract()
      : StateContract("pace.dequantize", "the states that codes and scales stand for",
                      {{"codes", Role::input, false},
                       {"scales", Role::input, false},
                       {"zero_points", Role::input, false},
                       {"packed"},
                       {"wide", Role::input, false},
                       {"dequantized", Role::output}},
                      "dequantized") {}

  StateProblem problem_of(const Call& call) const override {
    return StateProblem::to_dequantize(call.inputs, call.options, call.conventions);
  }

  Calls generate(const Recipe& recipe) const override {
    Call call = generate_states(recipe);
    call.inputs.merge(quantize(StateProblem::to_quantize(call.inputs, call.options)));
    call.inputs.erase("state");
    call.inputs.erase("dequantized");
    return {call};
  }

  std::map<std::string, TensorType> outputs(const Call& call) const override {
    return {{"dequantized", {DType::fp32, problem_of(call).state_shape()}}};
  }

  Results reference(const Calls& calls) const override {
    Results results;
    for (const Call& call : calls) results.push_back(dequantize(problem_of(call)));
    return results;
  }

  Results model(const Calls& calls, const Precision& precision, int index) const override {
    Results results;
    for (const Call& call : calls)
      results.push_back(dequantize_model(problem_of(call), precision, index));
    return results;
  }

  JudgeKind judge_kind(const Call& /*call*/, const std::string& tensor,
                       const TensorMap& truth) const override {
    return delta::exact_unless_wide(truth.at(tensor));
  }

  std::vector<Block> blocks(const Call& /*call*/, const std::string& /*tensor*/,
                            const Shape& shape) const override {
    return delta::state_blocks(shape);
  }

 private:
  void pack_inputs(const StateProblem& problem, Call& call) const override {
    const TensorMap packed = zeros_of(problem.stored_types());
    const StateStore from = problem.store(problem.tensors);
    StateStore to = problem.store(packed);
    const int64_t heads = problem.format.heads;
    for (int64_t index = 0; index < problem.states(); ++index)
      to.write(index / heads, index % heads, from.read(index / heads, index % heads));
    for (const auto& [name, tensor] : problem.tensors) call.inputs.erase(name);
    call.inputs.insert(packed.begin(), packed.end());
    call.options = call.options.with({{"heads", heads},
                                      {"key_dim", problem.format.shape.key_dim},
                                      {"value_dim", problem.format.shape.value_dim}});
  }
};

}  // namespace

const Contract& quantize_contract() {
  static const QuantizeContract contract;
  return contract;
}

const Contract& dequantize_contract() {
  static const DequantizeContract contract;
  return contract;
}

}  // namespace assay::pace
