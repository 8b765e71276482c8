#include "assay/gpu/ncp/optimizers.h"

#include <cmath>

#include "assay/gpu/ncp/blas.h"
#include "assay/gpu/rowwise/block_sum.cuh"
#include "assay/gpu/rowwise/totals.h"

namespace assay::gpu::ncp {
namespace {

constexpr int kCount = 8;
using Eight = Run<kCount>;

// The fp32 states and another matrix go by the same words of four.
template <class Access>
struct Walk {
  using States = std::conditional_t<Access::kLength == 1, Scattered, Aligned<float>>;

  __device__ Eight load(const Input<2>& matrix) const {
    return pieces.share(other).load(matrix, pieces.row());
  }
  __device__ void store(const Output<2>& matrix, const Eight& x) const {
    pieces.share(other).store(matrix, pieces.row(), x);
  }
  __device__ Eight load(const Strided<float, 2>& state) const {
    return states().load(untyped(state), pieces.row());
  }
  __device__ void store(const Strided<float, 2>& state, const Eight& x) const {
    states().store(untyped(state), pieces.row(), x);
  }

  __device__ Share<States, kCount> states() const {
    if constexpr (Access::kLength == 1) {
      return pieces.share(Scattered{FloatType::fp32});
    } else {
      return pieces.share(States{});
    }
  }
  __device__ static Output<2> untyped(const Strided<float, 2>& x) {
    return {x.data, {x.stride[0], x.stride[1]}};
  }

  Access other;
  Pieces<kCount> pieces;
};

// Calls use(walk). `other` has elements of this type.
template <class Use, class... States>
void with_walk(FloatType type, const Input<2>& other, int columns, Use use,
               const States&... states) {
  const Pieces<kCount> pieces(columns);
  if (columns % 4 != 0 || !has_aligned_rows(other, type) ||
      !(has_aligned_rows(states, FloatType::fp32) && ...))
    return use(Walk<Scattered>{{type}, pieces});
  with_element(type, [&]<class Element>(Element) { use(Walk<Aligned<Element, 4>>{{}, pieces}); });
}

bool has_elements(const Step& a, Queue& queue) {
  return queue.require(a.rows > 0 && a.columns > 0, "the matrix must have a row and a column");
}

struct AdamWConstants {
  float kept;  // Of the weight.
  float beta1;
  float rest1;
  float beta2;
  float rest2;
  float step_size;
  float over_root_correction;
  float epsilon;
};

template <class Access>
__global__ void __launch_bounds__(256)
    ncp_adamw(Walk<Access> walk, const __grid_constant__ AdamW a, AdamWConstants c) {
  const Eight old_mean = walk.load(a.mean);
  const Eight old_square = walk.load(a.square);
  const Eight weight = walk.load(a.weight);
  const Eight gradient = walk.load(a.gradient);
  const Eight mean = old_mean * c.beta1 + gradient * c.rest1;
  const Eight square = old_square * c.beta2 + gradient * c.rest2 * gradient;
  const Eight direction = tabulate<kCount>(
      [&](int i) { return mean.x[i] / (sqrtf(square.x[i]) * c.over_root_correction + c.epsilon); });
  walk.store(a.mean, mean);
  walk.store(a.square, square);
  walk.store(a.weight, weight * c.kept - direction * c.step_size);
}

__device__ Eight muon_direction(const Muon& a, const Eight& buffer, const Eight& gradient) {
  return a.nesterov ? gradient + buffer * static_cast<float>(a.momentum) : buffer;
}

template <class Access>
__global__ void __launch_bounds__(256)
    ncp_muon_momentum(Walk<Access> walk, const __grid_constant__ Muon a, float* squares) {
  const Eight old = walk.load(a.buffer);
  const Eight gradient = walk.load(a.gradient);
  const Eight buffer = old * static_cast<float>(a.momentum) + gradient;
  walk.store(a.buffer, buffer);
  const Eight direction = muon_direction(a, buffer, gradient);
  const float part = BlockSum()(dot(direction, direction));
  if (threadIdx.x == 0) squares[blockIdx.x] = part;
}

// `x` has the gradient's type, or is null and `wide_x` takes its place.
template <class Access>
__global__ void __launch_bounds__(256)
    ncp_muon_start(Walk<Access> walk, const __grid_constant__ Muon a, const float* squares,
                   Output<2> x, Strided<float, 2> wide_x) {
  const Eight buffer = walk.load(a.buffer);
  const Eight unit =
      muon_direction(a, buffer, walk.load(a.gradient)) * (1 / (sqrtf(*squares) + 1e-7F));
  if (x.data != nullptr) {
    walk.store(x, unit);
  } else {
    walk.store(wide_x, unit);
  }
}

template <class Access>
__global__ void __launch_bounds__(256) ncp_muon_update(Walk<Access> walk, Strided<float, 2> weight,
                                                       Input<2> x, float kept, float step_size) {
  const Eight old = walk.load(weight);
  walk.store(weight, old * kept - walk.load(x) * step_size);
}

void copy(const Matrix& from, const Matrix& to, int64_t rows, Queue& queue) {
  queue.run([&](cudaStream_t stream) {
    return cudaMemcpyAsync(const_cast<void*>(to.data), from.data,
                           rows * from.pitch * size_of(from.type), cudaMemcpyDeviceToDevice,
                           stream);
  });
}

// Newton–Schulz. A tall matrix is multiplied from the right, so that the Gram matrix is the
// smaller.
Matrix orthogonalize(Matrix x, int rows, int columns, bool with_tf32, Queue& queue) {
  constexpr int kSteps = 5;
  const float one = 1, zero = 0, linear = 3.4445F, cubic = -4.7750F, quintic = 2.0315F;
  const bool is_tall = rows > columns;
  const int side = std::min(rows, columns);
  const Blas blas(queue, with_tf32);
  const Matrix gram = take_matrix(queue, x.type, side, side);
  const Matrix factor = take_matrix(queue, x.type, side, side);
  Matrix next = take_matrix(queue, x.type, rows, columns);
  for (int step = 0; step < kSteps; ++step) {
    const Matrix wide = is_tall ? x.transposed() : x;
    blas.multiply(wide, wide.transposed(), gram, side, side, std::max(rows, columns),
                  {&one, &zero});
    copy(gram, factor, side, queue);
    blas.multiply(gram, gram.transposed(), factor, side, side, side, {&quintic, &cubic});
    copy(x, next, rows, queue);
    blas.multiply(is_tall ? x : factor, is_tall ? factor : x, next, rows, columns, side,
                  {&one, &linear});
    std::swap(x, next);
  }
  return x;
}

}  // namespace

void enqueue(const AdamW& given, Queue& queue) {
  queue.require(given.step > 0, "step counts from 1");
  if (!has_elements(given, queue)) return;
  AdamW a = given;
  // Short rows would leave threads idle, so a contiguous matrix is one row.
  const auto is_contiguous = [&](const auto&... x) {
    return ((x.stride[0] == a.columns && x.stride[1] == 1) && ...);
  };
  if (is_contiguous(a.weight, a.gradient, a.mean, a.square) &&
      int64_t{a.rows} * a.columns <= 1 << 30) {
    a.columns *= std::exchange(a.rows, 1);
    a.weight.stride[0] = a.gradient.stride[0] = a.mean.stride[0] = a.square.stride[0] = 0;
  }
  const auto single = [](double x) { return static_cast<float>(x); };
  const auto correction = [&](double beta) {
    return 1 - std::pow(beta, static_cast<double>(a.step));
  };
  const AdamWConstants constants{single(1 - a.rate * a.decay),
                                 single(a.beta1),
                                 single(1 - a.beta1),
                                 single(a.beta2),
                                 single(1 - a.beta2),
                                 single(a.rate / correction(a.beta1)),
                                 single(1 / std::sqrt(correction(a.beta2))),
                                 single(a.epsilon)};
  const auto run = [&]<class Access>(const Walk<Access>& walk) {
    start(queue, ncp_adamw<Access>, walk.pieces.grid(a.rows), walk, a, constants);
  };
  with_walk(a.type, a.gradient, a.columns, run, a.weight, a.mean, a.square);
}

void enqueue(const Muon& a, Queue& queue) {
  if (!has_elements(a, queue)) return;
  const bool is_narrow = a.type == FloatType::bf16;
  const Matrix x = take_matrix(queue, is_narrow ? a.type : FloatType::fp32, a.rows, a.columns);
  const Grid grid = Pieces<kCount>(a.columns).grid(a.rows);
  float* const parts = queue.take<float>(grid.blocks);
  float* const squares = queue.take<float>(1);
  const auto begin = [&]<class Access>(const Walk<Access>& walk) {
    void* const data = const_cast<void*>(x.data);
    start(queue, ncp_muon_momentum<Access>, grid, walk, a, parts);
    add_up(queue, parts, grid.blocks, {}, squares);
    start(queue, ncp_muon_start<Access>, grid, walk, a, squares,
          Output<2>{is_narrow ? data : nullptr, {x.pitch, 1}},
          Strided<float, 2>{static_cast<float*>(data), {x.pitch, 1}});
  };
  with_walk(a.type, a.gradient, a.columns, begin, a.buffer);

  const Input<2> direction{
      orthogonalize(x, a.rows, a.columns, a.type == FloatType::fp16, queue).data, {x.pitch, 1}};
  const double step_size = a.update_scale * a.rate * std::sqrt(std::max(a.rows, a.columns));
  const auto update = [&]<class Access>(const Walk<Access>& walk) {
    start(queue, ncp_muon_update<Access>, grid, walk, a.weight, direction,
          static_cast<float>(1 - a.rate * a.decay), static_cast<float>(step_size));
  };
  with_walk(x.type, direction, a.columns, update, a.weight);
}

}  // namespace assay::gpu::ncp
