#include "assay/properties/engine/axis.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <sstream>

namespace assay {
namespace {

Axis typical(AxisRole role) {
  Axis axis{"", "", role};
  if (axis.counts_rows()) {
    axis.usual = {5, 12, 19};
    axis.edges = {1, 2, 3, 4, 7, 15, 17, 31, 33, 63, 64, 65};
    axis.of_models = {33, 9, 9, 17};
    axis.stretched = {4099, kPast16Bits};
  } else if (role == AxisRole::channel) {
    axis.usual = {8, 16, 24};
    axis.edges = {129, 1, 3, 127, 64, 33, 7};
    axis.of_models = {256, 1024, 4096, 768};
    axis.stretched = {8192, 11008, 14336, kPast16Bits};
  } else {
    axis.usual = {2, 3};
    axis.edges = {1, 2, 4};
    axis.of_models = {2, 8, 32, 4};
    axis.stretched = {64, 131, kPast16Bits};
  }
  return axis;
}

}  // namespace

Dims::Dims(const char* symbols) {
  std::istringstream words(symbols);
  for (std::string symbol; words >> symbol;) push_back(symbol);
}

void Axis::complete() {
  const Axis defaults = typical(role);
  const auto allowed = [&](Integers sizes) {
    for (int64_t& size : sizes)
      size = ((std::max(size, least) - 1) / multiple_of + 1) * multiple_of;
    return sizes;
  };
  if (!only.empty()) least = only.front();
  if (usual.empty()) usual = only.empty() ? allowed(defaults.usual) : only;
  if (edges.empty()) edges = only.empty() ? allowed(defaults.edges) : only;
  if (of_models.empty()) of_models = only.empty() ? allowed(defaults.of_models) : only;
  if (stretched) return;
  const bool stays = !only.empty() || name.empty() || !factors.empty() || follows || on_request;
  stretched = stays ? Integers{} : allowed(*defaults.stretched);
}

void Axis::resize(Settings& knobs, int64_t size, const Domain& domain) const {
  if (set) {
    set(knobs, size, domain);
  } else {
    knobs.set(name, size);
  }
}

Integers Axis::sizes_within(const Domain& domain) const {
  std::set<int64_t> within;
  for (const int64_t size : *stretched) {
    if (const auto allowed = domain.at_most(name, size)) within.insert(*allowed);
  }
  Integers named;
  for (const Value& value : domain.named_values(name)) {
    if (const auto* size = std::get_if<int64_t>(&value)) named.push_back(*size);
  }
  if (!named.empty()) within.insert({std::ranges::min(named), std::ranges::max(named)});
  return {within.begin(), within.end()};
}

Integers with_total(Integers lengths, int64_t tokens) {
  const int64_t before = std::max<int64_t>(std::reduce(lengths.begin(), lengths.end()), 1);
  for (int64_t& length : lengths)
    length = length * (tokens / before) + length * (tokens % before) / before;
  *std::ranges::max_element(lengths) += tokens - std::reduce(lengths.begin(), lengths.end());
  return lengths;
}

}  // namespace assay
