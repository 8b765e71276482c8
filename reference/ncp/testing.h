// Toy models, for tests only.
#pragma once

#include <algorithm>
#include <cmath>

#include "assay/core/random.h"
#include "assay/reference/ncp/model.h"

namespace assay::ncp::toy {

inline constexpr int64_t kVocabulary = 23;

// The window is short and every second layer is full, so that both kinds of attention matter.
inline Config config(const Settings& changes = {}) {
  const Settings sizes{{"vocabulary", kVocabulary},    {"width", int64_t{8}},
                       {"ffn_width", int64_t{6}},      {"heads", int64_t{2}},
                       {"encoder_layers", int64_t{3}}, {"concept_layers", int64_t{2}},
                       {"decoder_layers", int64_t{2}}, {"segments", int64_t{2}},
                       {"codewords", int64_t{3}},      {"window", int64_t{3}},
                       {"full_every", int64_t{2}}};
  return Config::from(sizes.with(changes));
}

inline Model model(const Settings& changes = {}, Draw draw = Draw::generic) {
  return {config(changes), draw_weights(parameters_of(config(changes)), 1, draw)};
}

inline Settings recipe(const std::string& name) { return {{"recipe", name}}; }

// Both recipes, and the paper's with each option changed.
inline std::vector<Settings> variants() {
  std::vector<Settings> all = other_options(config());
  all.insert(all.end(), {recipe("paper"),
                         recipe("released"),
                         recipe("released").with({{"crc", std::string("input")}}),
                         {{"lora_rank", int64_t{2}}},
                         {{"encoder_layers", int64_t{1}}, {"span", int64_t{1}}}});
  return all;
}

inline Integers tokens(int64_t count, int64_t vocabulary = kVocabulary) {
  Integers drawn(count);
  for (int64_t i = 0; i < count; ++i) drawn[i] = Random(7)[i].below(vocabulary);
  return drawn;
}

inline Tensor normal(const Shape& shape, uint64_t seed) {
  Tensor drawn(DType::fp64, shape);
  for (int64_t i = 0; i < drawn.size(); ++i) drawn.set(i, Random(seed)[i].normal());
  return drawn;
}

// The largest difference. Infinite for a NaN, or for another number of elements.
inline double distance(const Tensor& a, const Tensor& b) {
  if (a.size() != b.size()) return INFINITY;
  double largest = 0;
  for (int64_t i = 0; i < a.size(); ++i) {
    const double gap = std::abs(a.get(i) - b.get(i));
    largest = std::isnan(gap) ? INFINITY : std::max(largest, gap);
  }
  return largest;
}

}  // namespace assay::ncp::toy
