#include "assay/properties/engine/operation.h"

#include <fmt/ranges.h>

#include "assay/core/error.h"
#include "assay/properties/engine/blocks.h"
#include "assay/properties/engine/hard_values.h"
#include "assay/properties/engine/named.h"
#include "assay/properties/engine/problem.h"
#include "assay/reference/input_checks.h"

namespace assay {

const Axis* Operation::axis(const std::string& wanted) const { return find_named(axes, wanted); }

const Axis* Operation::axis_of_symbol(const std::string& wanted) const {
  const auto found = std::ranges::find(axes, wanted, &Axis::symbol);
  return found == axes.end() ? nullptr : &*found;
}

const TensorSpec* Operation::tensor(const std::string& wanted) const {
  return find_named(tensors, wanted);
}

const Option* Operation::option(const std::string& wanted) const {
  return find_named(options, wanted);
}

const Knob* Operation::knob(const std::string& wanted) const { return find_named(knobs, wanted); }

const Family* Operation::family(const std::string& wanted) const {
  return find_named(families, wanted);
}

double Operation::option_number(const Settings& given, const std::string& wanted) const {
  const auto found = words.find(wanted);
  if (found == words.end()) return given.number(wanted);
  return static_cast<double>(option_choice(given, wanted, found->second));
}

Calls Operation::generate(const Recipe& recipe) const {
  Calls calls = hardened_calls(*this, recipe);
  for (Call& call : calls) {
    if (own.amend) own.amend(call, recipe);
  }
  return calls;
}

Settings Operation::with_traits(const Settings& chosen) const {
  return own.with_traits ? own.with_traits(chosen) : sized(*this, chosen).settings;
}

double Operation::bytes(const Settings& chosen) const {
  if (own.bytes) return own.bytes(chosen);
  const Problem problem = sized(*this, chosen);
  double total = 0;
  for (const TensorSpec& spec : tensors) total += problem.bytes(spec);
  return total;
}

double Operation::seconds_to_judge(const Settings& chosen) const {
  if (own.seconds_to_judge) return own.seconds_to_judge(chosen);
  // An element passes through several primitives, and takes as long as 16 multiply-adds.
  constexpr double kSecondsPerElement = 6e-7;
  const Problem problem = sized(*this, chosen);
  double elements = 0;
  for (const TensorSpec& spec : tensors) elements += problem.elements(spec);
  for (const Dims& each : intermediates) elements += 0.7 * problem.count(each);
  for (const Dims& each : products) elements += problem.count(each) / 16;
  return elements * kSecondsPerElement;
}

Cost Operation::least_cost(const Settings& chosen) const {
  if (own.least_cost) return own.least_cost(chosen);
  const Problem problem = sized(*this, chosen);
  Cost cost;
  for (const TensorSpec& spec : tensors) {
    if (spec.is_read) cost.bytes += problem.bytes(spec) * (spec.role == Role::in_out ? 2 : 1);
  }
  for (const Dims& each : products) cost.flops += 2 * problem.count(each);
  return cost;
}

Settings Operation::describe(const Call& call) const {
  if (own.describe) return own.describe(call);
  const Problem problem = parse(*this, call);
  for (const auto& [input, given] : problem.call.inputs) {
    const TensorSpec& spec = *tensor(input);
    // Indices come in either width, and a plain file makes a number of a tensor with no axes.
    if (spec.is_integral() || !call.inputs.contains(input)) continue;
    const DType wanted = spec.type_for(problem.input_type);
    if (given.dtype() == wanted && wanted != DType::fp64) continue;
    reject("{} has type {}, but must be {}", input, name_of(given.dtype()),
           wanted == DType::fp64 ? "bf16, fp16 or fp32" : name_of(wanted));
  }
  return problem.settings;
}

std::string Operation::phrase(const Calls& calls) const {
  if (own.phrase) return own.phrase(calls);
  Settings shown = describe(calls.front());
  shown.erase("packed");
  for (const Knob& each : knobs) {
    if (each.on_request && shown.has(each.name) && shown.at(each.name) == each.choices.front())
      shown.erase(each.name);
  }
  const auto lengths = packed_lengths(*this, calls.front());
  if (!lengths) return to_string(shown);
  constexpr size_t kMostListed = 8;
  if (lengths->size() > kMostListed) return to_string(shown);
  shown.erase(axis_of_symbol(packing->tokens)->name);
  return fmt::format("sequences of {} tokens, {}", fmt::join(*lengths, " + "), to_string(shown));
}

void Operation::to_kernel_types(Call& call) const {
  if (own.to_kernel_types) return own.to_kernel_types(call);
  if (own.describe) return;
  const Problem problem = parse(*this, call);
  call = problem.call;
  DType type = problem.input_type == DType::fp64 ? DType::fp32 : problem.input_type;
  // Rounding an input would show in an output that is not rounded itself.
  const auto differs = [&](const auto& item) {
    return !tensor(item.first)->dtype && item.second.dtype() != type;
  };
  if (std::ranges::any_of(tensors, &TensorSpec::may_be_fp32) &&
      std::ranges::any_of(call.inputs, differs)) {
    type = DType::fp32;
  }
  for (auto& [input, given] : call.inputs) {
    // Indices that are no integers are left for `describe` to refuse.
    const DType wanted = tensor(input)->type_for(type);
    if (is_floating(wanted) || !is_floating(given.dtype())) given = given.to(wanted);
  }
}

void Operation::check_conventions(const Settings& conventions) const {
  if (own.check_conventions) return own.check_conventions(conventions);
  if (!conventions.empty()) reject("{} has no conventions to choose", name);
}

Call Operation::adapt(const Call& call, const Settings& conventions) const {
  // A kernel gets every option.
  Call result = own.describe ? call : parse(*this, call).call;
  if (own.adapt) result = own.adapt(result, conventions);
  result.conventions = conventions;
  return result;
}

TensorTypes Operation::outputs(const Call& call) const {
  if (own.outputs) return own.outputs(call);
  const auto problem = own.describe ? std::nullopt : std::optional(parse(*this, call));
  TensorTypes types;
  for (const TensorSpec& spec : tensors) {
    if (spec.role != Role::output) continue;
    if (const auto input = call.inputs.find(spec.gradient_of); input != call.inputs.end()) {
      types[spec.name] = {input->second.dtype(), input->second.shape()};
    } else if (problem && spec.is_present(problem->settings)) {
      types[spec.name] = {spec.type_for(problem->input_type), problem->shape_of(spec.axes)};
    }
  }
  return types;
}

JudgeKind Operation::judge_kind(const std::string& result, const Tensor& truth) const {
  // A reference that knows an output to be exact returns it in the kernel's type.
  return tensor(result)->judge.value_or(truth.dtype() == DType::fp64 ? JudgeKind::budget
                                                                     : JudgeKind::exact);
}

std::vector<Block> Operation::blocks(const Call& call, const std::string& result,
                                     const Shape& shape) const {
  if (own.blocks) return own.blocks(call, result, shape);
  return blocks_of(*this, result, shape, packed_lengths(*this, call).value_or(Integers{}));
}

std::string Operation::locate(const Call& call, const std::string& result, const Shape& shape,
                              int64_t index) const {
  if (const auto place = own.locate ? own.locate(call, result, shape, index) : std::nullopt)
    return *place;
  const std::vector<const Axis*> along = axes_of(*this, result, shape.size());
  const Shape strides = contiguous_strides(shape);
  std::vector<std::string> places;
  for (size_t i = 0; i < shape.size(); ++i) {
    const bool is_named = along[i] != nullptr && !along[i]->name.empty();
    places.push_back(
        fmt::format("{}{}", is_named ? along[i]->name + "=" : "", index / strides[i] % shape[i]));
  }
  return fmt::format("{}[{}]", result, fmt::join(places, ", "));
}

Operation backward_of(const Operation& forward) {
  Operation backward = forward;
  backward.name += "_backward";
  backward.summary = "the gradients of " + forward.name;
  std::erase_if(backward.tensors, [](const TensorSpec& spec) { return spec.role == Role::output; });
  for (TensorSpec spec : forward.tensors) {
    if (spec.role != Role::output || !spec.has_gradient) continue;
    backward.tensors.push_back({.name = "d_" + spec.name,
                                .axes = std::move(spec.axes),
                                .kind = Kind::upstream,
                                .dtype = spec.dtype,
                                .when = spec.when,
                                .unless = spec.unless});
  }
  for (const TensorSpec& spec : forward.tensors) {
    if (spec.role != Role::input || !spec.has_gradient || spec.is_integral()) continue;
    TensorSpec& gradient =
        backward.tensors.emplace_back(output("d_" + spec.name, spec.axes, spec.dtype));
    gradient.when = spec.when;
    gradient.gradient_of = spec.name;
  }
  // Each product has one for each operand's gradient.
  for (const auto list : {&Operation::products, &Operation::intermediates}) {
    (backward.*list).insert((backward.*list).end(), (forward.*list).begin(), (forward.*list).end());
  }
  return backward;
}

}  // namespace assay
