#include "assay/properties/engine/axis.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace assay {
namespace {

constexpr std::string_view kPrefix = "stretch-";

}  // namespace

void Axis::resize(Settings& knobs, int64_t size, const Domain& domain) const {
  if (set) {
    set(knobs, size, domain);
  } else {
    knobs.set(name, size);
  }
}

Integers Axis::sizes_within(const Domain& domain) const {
  std::set<int64_t> within;
  for (const int64_t size : sizes) {
    if (const auto allowed = domain.at_most(name, size)) within.insert(*allowed);
  }
  Integers named;
  for (const Value& value : domain.named_values(name)) {
    if (const auto* size = std::get_if<int64_t>(&value)) named.push_back(*size);
  }
  if (!named.empty()) within.insert({std::ranges::min(named), std::ranges::max(named)});
  return {within.begin(), within.end()};
}

std::string stretch_family_name(const Axis& axis) {
  std::string name = std::string(kPrefix) + axis.name;
  std::ranges::replace(name, '_', '-');
  return name;
}

bool is_stretch_family(const std::string& name) { return name.starts_with(kPrefix); }

Integers with_total(Integers lengths, int64_t tokens) {
  const int64_t before = std::max<int64_t>(std::reduce(lengths.begin(), lengths.end()), 1);
  for (int64_t& length : lengths)
    length = length * (tokens / before) + length * (tokens % before) / before;
  *std::ranges::max_element(lengths) += tokens - std::reduce(lengths.begin(), lengths.end());
  return lengths;
}

}  // namespace assay
