#include "assay/properties/engine/tensor_spec.h"

#include <algorithm>

#include "assay/core/error.h"
#include "assay/reference/input_checks.h"

namespace assay {

bool TensorSpec::is_present(const Settings& settings) const {
  const auto holds = [&](const auto& condition) {
    return settings.has(condition.first) &&
           same_value(settings.at(condition.first), condition.second);
  };
  return std::ranges::all_of(when, holds) && std::ranges::none_of(unless, holds);
}

std::vector<std::string> Option::words() const {
  std::vector<std::string> all;
  for (const Value& choice : choices) {
    if (const auto* word = std::get_if<std::string>(&choice)) all.push_back(*word);
  }
  return all;
}

void Option::check(const Settings& options) const {
  constexpr int64_t kLargest = int64_t{1} << 31;
  const Value& kind = choices.front();
  if (std::holds_alternative<std::string>(kind)) {
    option_choice(options, name, words());
  } else if (least && std::holds_alternative<bool>(kind)) {
    options.flag(name);
  } else if (least) {
    const double value = std::holds_alternative<int64_t>(kind)
                             ? static_cast<double>(options.integer(name))
                             : options.number(name);
    if (value >= *least && value <= kLargest) return;
    reject("the option {} is {}, but must be from {} to {}", name, value, *least, kLargest);
  }
}

}  // namespace assay
