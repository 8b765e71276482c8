// For tests only: small calls of the pool operations.
#pragma once

#include "assay/core/random.h"
#include "assay/reference/pace/pool_problem.h"

namespace assay::pace::samples {

inline Tensor normal(Random random, const Shape& shape, double size = 1) {
  Tensor tensor(DType::fp32, shape);
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set(i, size * random[i].normal());
  return tensor;
}

// One sequence in slot 0, with two value heads of 8 × 16 on one key head.
inline TensorMap tokens(uint64_t seed, int64_t count) {
  const Random random(seed);
  Tensor beta(DType::fp32, {count, 2});
  Tensor g(DType::fp32, {count, 2});
  for (int64_t i = 0; i < beta.size(); ++i) {
    beta.set(i, random["beta"][i].uniform());
    g.set(i, random["g"][i].uniform(-0.2, 0));
  }
  return {{"q", normal(random["q"], {count, 1, 8}, 0.3)},
          {"k", normal(random["k"], {count, 1, 8}, 0.3)},
          {"v", normal(random["v"], {count, 2, 16})},
          {"beta", beta},
          {"g", g},
          {"slots", Tensor(DType::int32, {1})}};
}

inline Settings small_options() { return {{"group", int64_t{4}}, {"period", int64_t{3}}}; }

// Adds a pool of two empty slots.
inline TensorMap with_pool(TensorMap inputs, const Settings& options) {
  inputs.merge(zeros_of(Pool::types(PoolFormat::parse(inputs, options, 1, 2, {8, 16}), 2, false)));
  return inputs;
}

// Adds the pool that an earlier call left.
inline TensorMap after(TensorMap results, TensorMap inputs) {
  results.erase("o");
  inputs.merge(results);
  return inputs;
}

}  // namespace assay::pace::samples
