// pace.quantize and pace.dequantize.
#include <fmt/core.h>

#include <cmath>

#include "assay/core/error.h"
#include "assay/properties/engine/runner.h"
#include "assay/properties/pace/operations.h"
#include "assay/properties/pace/state_cases.h"
#include "assay/properties/pace/ties.h"
#include "assay/report/text.h"

namespace assay::pace {
namespace {

// They differ only in the last place of a rotation's factor, and in their grids.
constexpr int kStateModels = 4;

using ProblemOf = StateProblem (*)(const Call&);

StateProblem to_quantize(const Call& call) {
  return StateProblem::to_quantize(call.inputs, call.options, call.conventions);
}

StateProblem to_dequantize(const Call& call) {
  return StateProblem::to_dequantize(call.inputs, call.options, call.conventions);
}

std::vector<assay::Axis> state_axes() {
  const Settings others{{"sequences", int64_t{1}},
                        {"heads", int64_t{1}},
                        {"key_dim", int64_t{64}},
                        {"value_dim", int64_t{64}}};
  const auto axis = [&](const char* name, const char* symbol, AxisRole role,
                        const Integers& sizes) {
    return assay::Axis{
        .name = name, .symbol = symbol, .role = role, .stretched = sizes, .prefers = others};
  };
  using enum AxisRole;
  return {axis("heads", "HV", independent, {32, 131}), axis("sequences", "N", independent, {131}),
          axis("key_dim", "K", channel, {192}), axis("value_dim", "V", channel, {192})};
}

double entries(const Settings& knobs) {
  return knobs.number("sequences") * knobs.number("heads") * knobs.number("key_dim") *
         knobs.number("value_dim");
}

Cost least_cost(const Settings& knobs) {
  const StateFormat format = state_format_of(knobs);
  const Quantizer& q = format.quantizer;
  const double wide_share = knobs.text("wide") == "none" ? 0 : 0.25;
  const double bits = q.bits + wide_share * (format.wide_bits - q.bits);
  const double groups = static_cast<double>(element_count(q.scale_shape(format.shape))) /
                        static_cast<double>(format.shape.size());
  return {entries(knobs) * (32 + bits + groups * (q.grid == Grid::affine ? 16 + bits : 16)) / 8, 0};
}

Settings describe_call(ProblemOf problem_of, const Call& call) {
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

std::string phrase_calls(ProblemOf problem_of, const Calls& calls) {
  const StateProblem p = problem_of(calls.front());
  return fmt::format("{} of {}, K = {}, V = {}, {}", counted(p.sequences(), "sequence"),
                     counted(p.format.heads, "head"), p.format.shape.key_dim,
                     p.format.shape.value_dim, phrase_format(p.format));
}

// It is packed, but its tensors are still plain. Throws NotOffered if the format has no packed
// form.
StateProblem as_packed(StateProblem problem) try {
  problem.packed = true;
  problem.stored_types();
  return problem;
} catch (const InputError& error) {
  throw NotOffered(error.what());
}

// What the two have in common. `states` names the tensor of plain states.
Operation described(Operation operation, ProblemOf problem_of, const char* states) {
  operation.axes = state_axes();
  operation.models = kStateModels;
  operation.knobs = state_knobs();
  operation.families = state_families(states);
  operation.words = format_words();
  operation.variants = {
      {{"heads", int64_t{5}}, {"key_dim", int64_t{128}}, {"value_dim", int64_t{128}}},
      {{"heads", int64_t{2}}, {"key_dim", int64_t{64}}, {"value_dim", int64_t{128}}}};
  operation.presets = format_presets(state_knobs(), false);
  operation.workloads = state_workloads();
  Extras& own = operation.own;
  own.with_traits = [](const Settings& knobs) {
    state_format_of(knobs);
    return knobs;
  };
  own.describe = std::bind_front(describe_call, problem_of);
  own.to_kernel_types = convert_state_inputs;
  own.bytes = [](const Settings& knobs) { return 10 * entries(knobs); };
  own.seconds_to_judge = [](const Settings& knobs) { return 5e-7 * entries(knobs); };
  own.least_cost = least_cost;
  own.phrase = std::bind_front(phrase_calls, problem_of);
  own.check_conventions = is_packed;
  return complete(operation);
}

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
                     fmt::format("row {}, column {}: {:.9g}, not {:.9g}", i / columns, i % columns,
                                 given[i], exact)};
  }
  return std::nullopt;
}

std::optional<Complaint> judge_codes(const Call& call, const TensorMap& outputs,
                                     const Precision& precision) {
  const StateProblem p = to_quantize(call);
  const StateFormat& format = p.format;
  const StateStore store = p.store(outputs);
  return first_complaint(p.states(), [&](int64_t index) -> std::optional<Complaint> {
    const int64_t head = index % format.heads;
    const QuantizedState stored = store.read(index / format.heads, head);
    const std::vector<double> state = state_at(p.tensors.at("state"), format, index);
    const auto before = [&](const Rounding* r) { return rotated(state, format, head, r); };
    const auto after = [&](const Rounding* r) { return values_of(stored, format, head, r); };
    auto fault =
        p.has_no_sums()
            ? compare_states(format.quantize(std::vector<float>(state.begin(), state.end()), head),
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

Call with_packed_inputs(Call call, const Settings& conventions) {
  if (!is_packed(conventions)) return call;
  const StateProblem problem = as_packed(to_dequantize(call));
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
  return call;
}

Operation quantize_description() {
  const auto result = [](const char* name, bool strided) {
    return TensorSpec{
        .name = name, .role = Role::output, .strided = strided, .judge = JudgeKind::custom};
  };
  const auto outputs = [](const Call& call) {
    const StateProblem p = to_quantize(call);
    assay::TensorTypes types;
    for (const auto& [name, type] : p.stored_types()) types[name] = {type.first, type.second};
    if (!p.packed) types["dequantized"] = {DType::fp32, p.state_shape()};
    return types;
  };
  const auto adapt = [](const Call& call, const Settings& conventions) {
    if (is_packed(conventions)) as_packed(to_quantize(call));
    return call;
  };
  return {.name = "pace.quantize",
          .summary = "rounds recurrent states to a few bits an entry",
          .tensors = {{"state", "N HV K V"},
                      contiguous({"wide", "HV"}),
                      result("codes", false),
                      result("scales", false),
                      result("zero_points", false),
                      result("dequantized", true),
                      result("packed", true)},
          .forms = call_by_call([](const Operation&, const Call& call, const auto& /*model*/) {
            return quantize(to_quantize(call));
          }),
          .own = {.generate = [](const Recipe& recipe) { return Calls{generate_states(recipe)}; },
                  .outputs = outputs,
                  .adapt = adapt,
                  .judge = judge_codes}};
}

Operation dequantize_description() {
  const auto generate = [](const Recipe& recipe) {
    Call call = generate_states(recipe);
    call.inputs.merge(quantize(to_quantize(call)));
    call.inputs.erase("state");
    call.inputs.erase("dequantized");
    return Calls{call};
  };
  return {.name = "pace.dequantize",
          .summary = "the states that codes and scales stand for",
          .tensors = {contiguous({"codes"}),
                      contiguous({"scales"}),
                      contiguous({"zero_points"}),
                      {"packed"},
                      contiguous({"wide", "HV"}),
                      output("dequantized", "N HV K V", DType::fp32)},
          .forms = call_by_call([](const Operation&, const Call& call, const auto& model) {
            const StateProblem problem = to_dequantize(call);
            return model ? dequantize_model(problem, model->precision, model->index)
                         : dequantize(problem);
          }),
          .own = {.generate = generate,
                  .outputs = [](const Call& call) -> assay::TensorTypes {
                    return {{"dequantized", {DType::fp32, to_dequantize(call).state_shape()}}};
                  },
                  .adapt = with_packed_inputs}};
}

}  // namespace

const Operation& quantize_operation() {
  static const Operation operation = described(quantize_description(), to_quantize, "state");
  return operation;
}

const Operation& dequantize_operation() {
  static const Operation operation =
      described(dequantize_description(), to_dequantize, "dequantized");
  return operation;
}

}  // namespace assay::pace
