#pragma once

#include <optional>

#include "assay/core/settings.h"
#include "assay/core/tensor.h"

namespace assay::delta {

// The ways in which libraries read the same tensors differently.
struct Conventions {
  bool transposed_state = false;  // state=vk: V × K.
  bool linear_gate = false;       // gate=linear: g holds the decay, not its logarithm.
  bool tiled_heads = false;       // heads=tiled: value head h reads key head h % H.
  bool clamped_norm = false;      // norm=max: x / max(‖x‖, ε), not x / √(‖x‖² + ε).
  double epsilon = 1e-6;

  static Conventions parse(const Settings& settings);
};

// One call of delta.prefill, checked. It shares the tensors' elements.
struct PrefillProblem {
  // Throws InputError, naming the tensor and the cause.
  PrefillProblem(const TensorMap& inputs, const Settings& options,
                 const Settings& convention_settings = {});

  int64_t sequences() const { return std::ssize(boundaries) - 1; }
  int64_t length(int64_t sequence) const { return boundaries[sequence + 1] - boundaries[sequence]; }
  int64_t key_head(int64_t value_head) const;
  // The natural logarithm of the decay, whatever the convention.
  double log_gate(int64_t token, int64_t value_head) const;
  Shape output_shape() const { return {tokens, value_heads, value_dim}; }
  Shape state_shape() const;

  Tensor q, k, v, beta;
  std::optional<Tensor> g, initial_state;
  Integers boundaries;  // cu_seqlens, or {0, T}.
  Conventions conventions;
  int64_t tokens = 0;
  int64_t updates = 1;  // Per token.
  int64_t key_heads = 0;
  int64_t value_heads = 0;
  int64_t key_dim = 0;
  int64_t value_dim = 0;
  std::optional<double> scale;  // 1/√K if absent.
  bool l2norm = false;
};

}  // namespace assay::delta
