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
  // By squaring, since the last bit of std::pow depends on the library.
  const auto correction = [&](double beta) {
    double power = 1;
    for (int64_t left = number; left > 0; left /= 2, beta *= beta) {
      if (left % 2 == 1) power *= beta;
    }
    return 1 - power;
  };
  const Var mean = beta1 * state.mean + (1 - beta1) * gradient;
  const Var square = beta2 * state.square + (1 - beta2) * (gradient * gradient);
  const Var spread = apply(Function::sqrt, square / correction(beta2)) + epsilon;
  const Var direction = mean / correction(beta1) * apply(Function::reciprocal, spread);
  return {(1 - rate * decay) * state.weight - rate * direction, mean, square};
}

double Schedule::rate(int64_t number) const {
  if (number <= warm_up) return peak * static_cast<double>(number) / static_cast<double>(warm_up);
  if (number >= steps) return floor;
  const double done = static_cast<double>(number - warm_up) / static_cast<double>(steps - warm_up);
  return floor + (peak - floor) * (1 + std::cos(std::numbers::pi * done)) / 2;
}

}  // namespace assay::ncp
