// The DeltaProduct layer around the recurrence. docs/delta.md names its tensors and options.
#pragma once

#include "assay/core/settings.h"
#include "assay/core/tensor.h"

namespace assay::delta {

// One sequence x, and the weights, checked.
struct LayerProblem {
  // Throws InputError, naming the tensor and the cause.
  LayerProblem(TensorMap tensors, const Settings& options);

  bool has(const std::string& name) const { return inputs.contains(name); }
  Shape output_shape() const;

  TensorMap inputs;
  int64_t tokens;
  int64_t updates;
  int64_t key_heads;
  int64_t value_heads;
  int64_t key_dim;
  int64_t value_dim;
  bool silu_v = false;
  double largest_beta = 1;  // β = largest_beta · σ(…)
  double norm_epsilon = 1e-5;
};

// y, in double.
Tensor layer(const LayerProblem& problem);
// The gradient of ⟨y, d_y⟩ for x and for each weight, named "d_x", "d_w_q" and so on.
TensorMap layer_backward(const LayerProblem& problem, const Tensor& d_y);
// The same from the forward pass alone, by central differences at 50 digits.
TensorMap layer_backward_by_differences(const LayerProblem& problem, const Tensor& d_y);

}  // namespace assay::delta
