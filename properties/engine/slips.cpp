#include "assay/properties/engine/slips.h"

#include <algorithm>

#include "assay/core/error.h"

namespace assay {
namespace {

bool fits(const Operation& operation, const Call& call, const TensorMap& results) try {
  return std::ranges::all_of(operation.outputs(call), [&](const auto& entry) {
    return results.at(entry.first).shape() == entry.second.shape;
  });
} catch (const InputError&) {
  return false;
}

}  // namespace

std::vector<Slip> slips_of(const Operation& operation, const Calls& calls, const Results& results) {
  if (operation.own.slips) return operation.own.slips(calls, results);
  if (calls.size() != 1) return {};
  const Call& call = calls.front();
  std::vector<Slip> slips;
  const auto add = [&](const std::string& summary, const Call& other) {
    if (fits(operation, other, results.front())) slips.push_back({summary, "", {other}});
  };
  for (const TensorSpec& spec : operation.tensors) {
    Call without = call;
    const bool is_optional = spec.kind == Kind::offsets || !spec.when.empty();
    if (is_optional && without.inputs.erase(spec.name) > 0) add("ignores " + spec.name, without);
  }
  for (const Option& option : operation.options) {
    if (!call.options.has(option.name)) continue;
    const Value& given = call.options.at(option.name);
    std::vector<Value> others = option.choices;
    const auto* number = std::get_if<int64_t>(&given);
    if (number != nullptr && option.least) others = {*number + 1, *number - 1};
    for (const Value& other : others) {
      if (other == given) continue;
      add(fmt::format("takes {} as {}", option.name, to_string(other)),
          {call.inputs, call.options.with({{option.name, other}}), call.conventions});
    }
  }
  return slips;
}

}  // namespace assay
