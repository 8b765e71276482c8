#include "assay/reference/ncp/optimizers.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace assay::ncp {

Var orthogonalize(const Var& matrix) {
  // The result is the same either way, and this way XXᵀ is the smaller product.
  if (matrix.rows() > matrix.columns()) return transposed(orthogonalize(transposed(matrix)));
  constexpr int kSteps = 5;
  const Var norm = apply(Function::sqrt, sum(matrix * matrix));
  Var x = matrix * apply(Function::reciprocal, norm + 1e-7);
  for (int step = 0; step < kSteps; ++step) {
    const Var gram = linear(x, x);
    x = 3.4445 * x + linear(-4.7750 * gram + 2.0315 * linear(gram, gram), transposed(x));
  }
  return x;
}

Muon::State Muon::step(const State& state, const Var& gradient, double rate) const {
  const Var buffer = momentum * state.momentum + gradient;
  const Var direction = orthogonalize(nesterov ? gradient + momentum * buffer : buffer);
  const double size = std::sqrt(static_cast<double>(std::max(buffer.rows(), buffer.columns())));
  return {(1 - rate * decay) * state.weight - update_scale * rate * size * direction, buffer};
}

AdamW::State AdamW::step(const State& state, const Var& gradient, double rate,
                         int64_t number) const {
  // The betas go on the tape, because a kernel may round them before it takes them from 1.
  const auto complement = [&](double beta, int64_t exponent) {
    Var power = constant(gradient.tape(), 1);
    for (Var factor = constant(gradient.tape(), beta); exponent > 0; exponent /= 2) {
      if (exponent % 2 == 1) power = power * factor;
      factor = factor * factor;
    }
    return -1.0 * power + 1;
  };
  const auto over = [](const Var& a, const Var& b) { return a * apply(Function::reciprocal, b); };
  const Var mean = beta1 * state.mean + complement(beta1, 1) * gradient;
  const Var square = beta2 * state.square + complement(beta2, 1) * gradient * gradient;
  const Var spread = apply(Function::sqrt, over(square, complement(beta2, number))) + epsilon;
  const Var direction = over(over(mean, complement(beta1, number)), spread);
  return {(1 - rate * decay) * state.weight - rate * direction, mean, square};
}

double Schedule::rate(int64_t number) const {
  if (number <= warm_up) return peak * static_cast<double>(number) / static_cast<double>(warm_up);
  if (number >= steps) return floor;
  const double done = static_cast<double>(number - warm_up) / static_cast<double>(steps - warm_up);
  return floor + (peak - floor) * (1 + std::cos(std::numbers::pi * done)) / 2;
}

}  // namespace assay::ncp
