#include "assay/properties/engine/user_contract.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "assay/core/error.h"
#include "assay/core/random.h"

namespace assay {
namespace {

using namespace std::string_literals;

constexpr const char* kStrides = "strides";

std::vector<Family> families_of(const UserOperation& operation) {
  // Every family sees each value of the size that has the most, since tails usually lie there.
  constexpr int kLeastCases = 6;
  const Knob& swept = *std::ranges::max_element(operation.sizes, {},
                                                [](const Knob& k) { return k.choices.size(); });
  std::vector<Family> families;
  families.reserve(operation.families.size() + 1);
  for (const std::string& name : operation.families) {
    families.push_back({.name = name,
                        .summary = "",
                        .cases = std::max(kLeastCases, static_cast<int>(swept.choices.size())),
                        .sweeps = {{swept.name, swept.choices}}});
  }
  // An axis of length 1 would hide its stride.
  Settings middle_sizes;
  for (const Knob& size : operation.sizes)
    middle_sizes.set(size.name, size.choices[size.choices.size() / 2]);
  families.push_back(
      {.name = kStrides,
       .summary = "the first family's tensors, as views with poison in their gaps",
       .prefers = middle_sizes,
       .sweeps = {{"layout", {"padded"s, "unaligned"s, "interleaved"s, "permuted"s}}}});
  return families;
}

Contract::Outline outline_of(const UserOperation& operation) {
  constexpr int kModels = 16;
  Contract::Outline outline{.name = operation.name,
                            .summary = "registered by the user",
                            .tensors = {},
                            .knobs = operation.sizes,
                            .families = families_of(operation),
                            .models = kModels,
                            // Only where the reference calls `round` does the class matter.
                            .uses_tensor_cores = true};
  outline.knobs.push_back({"dtype", operation.input_types});
  for (const UserTensor& tensor : operation.tensors) {
    outline.tensors.push_back({tensor.name, tensor.role, !tensor.axes.empty(), !tensor.dtype});
  }
  for (const Knob& option : operation.options) {
    outline.knobs.push_back(option);
    for (const Value& choice : option.choices) {
      if (const auto* word = std::get_if<std::string>(&choice))
        outline.words[option.name].push_back(*word);
    }
  }
  outline.dialect.to_kernel_types = [operation](Call& call) {
    const DType input_type = operation.input_type(call);
    for (const UserTensor& tensor : operation.tensors) {
      const auto found = call.inputs.find(tensor.name);
      const DType wanted = tensor.dtype.value_or(input_type);
      // Indices that are no integers are left for `describe` to refuse.
      if (found != call.inputs.end() &&
          (is_floating(wanted) || !is_floating(found->second.dtype())))
        found->second = found->second.to(wanted);
    }
  };
  return outline;
}

class UserContract : public Contract {
 public:
  UserContract(const UserOperation& operation, UserFunctions functions)
      : Contract(outline_of(operation)), operation_(operation), functions_(std::move(functions)) {}

  Calls generate(const Recipe& recipe) const override {
    Settings sizes;
    for (const Knob& size : operation_.sizes) sizes.set(size.name, recipe.knobs.at(size.name));
    const std::string& kind = recipe.family == kStrides ? operation_.families[0] : recipe.family;
    Call call{.inputs = functions_.generate(kind, recipe.seed, sizes)};
    operation_.require_tensors(call.inputs, Role::input, sizes, "the family " + kind);
    const DType input_type = parse_dtype(recipe.knobs.text("dtype"));
    for (auto& [name, tensor] : call.inputs)
      tensor = tensor.to(spec(name).dtype.value_or(input_type));
    for (const Knob& option : operation_.options)
      call.options.set(option.name, recipe.knobs.at(option.name));
    return {call};
  }

  // A campaign tries sizes between those that the user lists, and must not go past them.
  Settings with_traits(const Settings& knobs) const override {
    for (const auto& size : operation_.sizes) {
      const Value& value = knobs.at(size.name);
      if (value >= size.choices.front() && value <= size.choices.back()) continue;
      reject("{}={} is outside the operation's sizes", size.name, to_string(value));
    }
    return knobs;
  }

  double bytes(const Settings& knobs) const override {
    double total = 0;
    for (const UserTensor& tensor : operation_.tensors) {
      double size = sizeof(float);
      for (const int64_t extent : tensor.shape(knobs)) size *= static_cast<double>(extent);
      total += size;
    }
    return total;
  }

  Settings describe(const Call& call) const override {
    Settings knobs = operation_.sizes_of(call).with(call.options);
    const DType input_type = operation_.input_type(call);
    for (const auto& [name, tensor] : call.inputs) {
      const DType wanted = spec(name).dtype.value_or(input_type);
      if (tensor.dtype() == wanted) continue;
      reject("{} has type {}, but must be {}", name, name_of(tensor.dtype()), name_of(wanted));
    }
    const auto has_input_type = [&](const auto& item) { return !spec(item.first).dtype; };
    if (std::ranges::any_of(call.inputs, has_input_type))
      knobs.set("dtype", std::string(name_of(input_type)));
    return knobs;
  }

  std::string phrase(const Calls& calls) const override { return to_string(describe(calls[0])); }

  std::map<std::string, TensorType> outputs(const Call& call) const override {
    const Settings sizes = operation_.sizes_of(call);
    std::map<std::string, TensorType> types;
    for (const UserTensor& tensor : operation_.tensors) {
      if (tensor.role != Role::output) continue;
      types[tensor.name] = {tensor.dtype.value_or(operation_.input_type(call)),
                            tensor.shape(sizes)};
    }
    return types;
  }

  // A generator need not keep its values when a size shrinks, but a slice does.
  std::vector<std::function<Calls()>> cuts(const Calls& calls) const override {
    const Call& call = calls.front();
    // Integers may be indices, which a slice would leave out of range.
    for (const auto& [name, tensor] : call.inputs) {
      if (!is_floating(tensor.dtype()) && tensor.dtype() != DType::boolean) return {};
    }
    std::vector<std::function<Calls()>> candidates;
    for (const auto& [size, value] : operation_.sizes_of(call)) {
      const int64_t extent = std::get<int64_t>(value);
      // The kernel need not cover a size below those that the user lists.
      const int64_t least = std::get<int64_t>(knob(size)->choices.front());
      for (int64_t less = extent - least; less > 0; less /= 2) {
        for (const int64_t begin : {int64_t{0}, less}) {
          candidates.emplace_back(std::bind_front(&UserContract::sliced, this, call, size, begin,
                                                  begin + extent - less));
        }
      }
    }
    return candidates;
  }

  Results reference(const Calls& calls) const override {
    Results results;
    for (const Call& call : calls) results.push_back(solve(call, nullptr));
    return results;
  }

  Results model(const Calls& calls, const Precision& precision, int index) const override {
    Results results;
    for (const Call& call : calls) {
      const UserModel user_model{index, precision.level,
                                 Rounding(precision.level, operation_.input_type(call), index)};
      results.push_back(solve(call, &user_model));
    }
    return results;
  }

  JudgeKind judge_kind(const Call& /*call*/, const std::string& tensor,
                       const TensorMap& /*truth*/) const override {
    return is_floating(spec(tensor).dtype.value_or(DType::fp32)) ? JudgeKind::budget
                                                                 : JudgeKind::exact;
  }

  std::vector<Block> blocks(const Call& /*call*/, const std::string& tensor,
                            const Shape& shape) const override {
    return operation_.blocks_of(spec(tensor), shape);
  }

  std::string locate(const Call& /*call*/, const std::string& tensor, const Shape& shape,
                     int64_t index) const override {
    const Shape strides = contiguous_strides(shape);
    std::vector<std::string> places;
    places.reserve(shape.size());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      places.push_back(
          fmt::format("{}={}", spec(tensor).axes[axis], index / strides[axis] % shape[axis]));
    }
    return fmt::format("{}[{}]", tensor, fmt::join(places, ", "));
  }

 private:
  const UserTensor& spec(const std::string& name) const {
    return *std::ranges::find(operation_.tensors, name, &UserTensor::name);
  }

  TensorMap solve(const Call& call, const UserModel* user_model) const {
    const Settings sizes = operation_.sizes_of(call);
    TensorMap results = functions_.solve(call, user_model);
    operation_.require_tensors(results, Role::output, sizes, "the reference");
    return results;
  }

  Calls sliced(Call call, const std::string& size, int64_t begin, int64_t end) const {
    for (auto& [name, tensor] : call.inputs) {
      const std::vector<std::string>& axes = spec(name).axes;
      for (size_t axis = 0; axis < axes.size(); ++axis) {
        if (axes[axis] == size) tensor = tensor.slice(axis, begin, end);
      }
    }
    return {call};
  }

  UserOperation operation_;
  UserFunctions functions_;
};

}  // namespace

void UserModel::round_operand(std::span<float> values) const {
  rounding.matrix_operand(values);
  if (level != PrecisionClass::fp32) return;
  // The user's library adds in one order only, so all models of this class would be alike. One unit
  // in the last place stands for the other orders. As in hardware, equal values get equal errors.
  for (float& value : values) {
    const bool up = (Random(index)[std::bit_cast<int32_t>(value)].bits() & 1U) != 0;
    value *= up ? 1 + 0x1p-23F : 1 - 0x1p-23F;
  }
}

std::unique_ptr<const Contract> make_user_contract(const UserOperation& operation,
                                                   UserFunctions functions) {
  return std::make_unique<UserContract>(operation, std::move(functions));
}

}  // namespace assay
