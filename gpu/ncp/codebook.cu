// Chooses the kernels for a codebook. The VQ loss itself needs no product, and is here.
#include <bit>

#include "assay/gpu/hopper/tensor_map.h"
#include "assay/gpu/ncp/codebook_kernels.h"
#include "assay/gpu/rowwise/block_sum.cuh"

namespace assay::gpu::ncp {
namespace {

bool is_well_formed(const Segmented& a, Queue& queue) {
  return queue.require(a.segments > 0 && a.codewords > 0 && a.channels > 0 && a.concepts >= 0,
                       "the codebook must have a segment, a codeword and a channel");
}

// Asked with extents of 2, so that no stride is excused.
template <class Void>
bool can_map(const Strided<Void, 3>& x) {
  return hopper::can_map(hopper::HeadRows{x.data, x.stride, 2, 2, 8});
}

bool fits_a_hopper_block(const Segmented& a) {
  return a.concepts > 0 && a.concepts <= 1 << 30 &&
         std::max(a.codewords, a.channels) <= tensor_cores::kSide &&
         a.channels * size_of(a.type) % 16 == 0 && is_hopper();
}

// Each tensor is [M, S, w] or [M, S, N].
template <class... Tensors>
bool suits_tensor_cores(const Segmented& a, const Tensors&... tensors) {
  return a.type != FloatType::fp32 && can_map(a.codebook) && (can_map(tensors) && ...) &&
         fits_a_hopper_block(a);
}

template <class... Tensors>
bool suits_tf32(const Segmented& a, const Tensors&... tensors) {
  return a.type == FloatType::fp32 && has_aligned_rows(a.codebook, a.type) &&
         (has_aligned_rows(tensors, a.type) && ...) && fits_a_hopper_block(a);
}

Factor vq_mean(const Assigned& a, double constant, const float* times = nullptr) {
  const double divisor = divisor_of(a.normalization, a.segments, int64_t{a.segments} * a.channels);
  return {constant / (divisor * std::max(a.concepts, 1)), times};
}

// A block keeps to one segment, whose codewords then stay in L1. `lanes` threads share a row.
template <class Access>
__global__ void __launch_bounds__(kRowThreads, 2)
    ncp_vq_loss(Access access, const __grid_constant__ Assigned a, int lanes, float* parts) {
  using Own = Share<Access>;
  struct Item {
    typename Own::Raw point;
    int index;
  };
  const int segment = blockIdx.x % a.segments;
  const int step = gridDim.x / a.segments * (kRowThreads / lanes);
  const int first = blockIdx.x / a.segments * (kRowThreads / lanes) + threadIdx.x / lanes;
  const int count = first < a.concepts ? (a.concepts - 1 - first) / step + 1 : 0;
  const Input<2> codewords = slice(a.codebook, segment, access.size());
  const Input<2> points = from_column(a.pooled, int64_t{segment} * a.channels, access.size());
  const int32_t* const indices = a.index.data + segment * a.index.stride[1];
  float total = 0;
  for (int column = 0; column < a.channels; column += lanes * kShare) {
    const Own share(access, a.channels, threadIdx.x % lanes, lanes, column);
    const auto fetch = [&](int i) {
      const int row = first + i * step;
      return Item{share.fetch(points, row), indices[row * a.index.stride[0]]};
    };
    for_each_fetched<depth_for<Access>(3)>(count, fetch, [&](int, const Item& item) {
      const bool is_codeword = item.index >= 0 && item.index < a.codewords;
      const Values miss = share.widen(item.point) -
                          share.weights(share.row(codewords, is_codeword ? item.index : 0));
      total += is_codeword ? dot(miss, miss) : NAN;
    });
  }
  total = BlockSum()(total);
  if (threadIdx.x == 0) parts[blockIdx.x] = total;
}

}  // namespace

void enqueue(const Assign& a, Queue& queue) {
  if (!is_well_formed(a, queue)) return;
  const Input<3> pooled = by_segments(a, a.pooled);
  if (suits_tensor_cores(a, pooled)) return tensor_cores::assign(a, queue);
  (suits_tf32(a, pooled) ? tf32::assign : portable::assign)(a, queue);
}

void enqueue(const Mixture& a, Queue& queue) {
  if (!is_well_formed(a, queue)) return;
  const Output<3> predicted = by_segments(a, a.predicted);
  if (suits_tensor_cores(a, a.logits, predicted)) return tensor_cores::mix(a, queue);
  const bool suits = a.codewords % 4 == 0 && suits_tf32(a, a.logits, predicted);
  (suits ? tf32::mix : portable::mix)(a, queue);
}

void enqueue(const MixtureBackward& a, Queue& queue) {
  if (!is_well_formed(a, queue)) return;
  const Input<3> d_predicted = by_segments(a, a.d_predicted);
  auto* kernels = portable::mix_backward;
  // Both store whole multiples of 16 bytes.
  if (a.codewords * int64_t{size_of(a.type)} % 16 == 0) {
    if (suits_tf32(a, a.logits, a.d_logits, d_predicted)) kernels = tf32::mix_backward;
    if (suits_tensor_cores(a, a.logits, a.d_logits, d_predicted))
      kernels = tensor_cores::mix_backward;
  }
  add_parts(queue, a.type, {{kernels(a, queue), a.d_codebook}});
}

void enqueue(const VqLoss& a, Queue& queue) {
  if (!is_well_formed(a, queue)) return;
  const int lanes = std::min<int>(std::bit_ceil<unsigned>(parts_of(a.channels, kShare)), 32);
  const auto run = [&]<class Access>(Access access) {
    Grid grid = resident(ncp_vq_loss<Access>, {INT_MAX, kRowThreads});
    grid.blocks = a.segments * std::min(std::max<int64_t>(grid.blocks / a.segments, 1),
                                        parts_of(a.concepts, kRowThreads / lanes));
    float* const parts = queue.take<float>(grid.blocks);
    start(queue, ncp_vq_loss<Access>, grid, access, static_cast<const Assigned&>(a), lanes, parts);
    add_up(queue, parts, grid.blocks, vq_mean(a, 1 + a.commitment), a.loss);
  };
  with_access(a.type, a.channels, run, a.pooled, a.codebook);
}

void enqueue(const VqLossBackward& a, Queue& queue) {
  if (!is_well_formed(a, queue)) return;
  const Factor factor = vq_mean(a, 2, a.d_loss);
  if (suits_tensor_cores(a, by_segments(a, a.pooled)))
    return tensor_cores::vq_gradient(a, factor, queue);
  add_parts(queue, a.type, {{portable::residuals(a, queue), a.d_codebook, factor}});
}

}  // namespace assay::gpu::ncp
