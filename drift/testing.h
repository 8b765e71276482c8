// Synthetic activations. For tests only.
#pragma once

#include <cmath>

#include "assay/core/random.h"
#include "assay/core/testing.h"
#include "assay/drift/capture.h"

namespace assay::pace::drift {

struct Synthetic {
  TensorMap inputs(uint64_t seed) const {
    const int64_t heads = std::ssize(log_gates);
    const auto filled = [&](const char* name, const Shape& shape, const auto& value_at) {
      std::vector<double> values(element_count(shape));
      const Random random = Random(seed)[name];
      for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = value_at(i, random[i].normal());
      return Tensor(DType::fp32, shape, values);
    };
    const auto noise = [](int64_t, double x) { return x; };
    const auto value = [&](int64_t i, double x) { return i % value_dim == 3 ? outlier * x : x; };
    return {{"q", filled("q", {tokens, key_heads, key_dim}, noise)},
            {"k", filled("k", {tokens, key_heads, key_dim}, noise)},
            {"v", filled("v", {tokens, heads, value_dim}, value)},
            {"beta", filled("beta", {tokens, heads},
                            [&](int64_t, double x) { return beta * (1 + x / 8); })},
            {"g", filled("g", {tokens, heads},
                         [&](int64_t i, double x) { return log_gates[i % heads] * (1 + x / 8); })}};
  }
  delta::PrefillProblem call(uint64_t seed = 0) const { return {inputs(seed), {{"l2norm", true}}}; }
  Capture capture(int64_t layers = 1, uint64_t seed = 0) const {
    return {"synthetic", layers, [*this, seed](int64_t i) { return call(100 * seed + i); }};
  }

  int64_t tokens = 128;
  int64_t key_heads = 2;
  std::vector<double> log_gates{-0.3, -0.1, -0.005, -0.03};  // One for each value head.
  int64_t key_dim = 64;
  int64_t value_dim = 32;
  double beta = 0.5;
  double outlier = 1;  // The size of one channel of v.
};

}  // namespace assay::pace::drift
