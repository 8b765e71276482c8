// The portable kernel's d_q and d_k, from each value head's gradient of the normalised rows. A warp
// takes one row.
#include <algorithm>

#include "assay/gpu/delta/kernels.h"
#include "assay/gpu/runs.cuh"
#include "assay/gpu/stream/sequence.cuh"

namespace assay::gpu {
namespace {

constexpr int kWarps = 8;
constexpr int kLaneChannels = kLargestHead / 32;
using Channels = Run<kLaneChannels>;

struct Gather {
  Strided<const void, 3> input;
  Strided<void, 3> parts;
  Strided<void, 3> gradient;
  int64_t rows;
};

__device__ float dot(const Channels& a, const Channels& b) {
  float sum = 0;
#pragma unroll
  for (int i = 0; i < kLaneChannels; ++i) sum = fmaf(a.x[i], b.x[i], sum);
  return sum_over_lanes<32>(sum);
}

__global__ void __launch_bounds__(32 * kWarps)
    delta_backward_gather(const __grid_constant__ DeltaInputs a, const __grid_constant__ Gather g) {
  const int channel = threadIdx.x % 32 * kLaneChannels;
  const int group = a.value_heads / a.key_heads;
  for (int64_t item = int64_t{blockIdx.x} * kWarps + threadIdx.x / 32; item < g.rows * a.key_heads;
       item += gridDim.x * kWarps) {
    const int64_t row = item / a.key_heads;
    const int head = static_cast<int>(item - row * a.key_heads);
    const auto place = [&](const auto& tensor, FloatType type, int of_head) {
      return RunPlace{tensor.data, type, offset(tensor, row, of_head, channel), tensor.stride[2],
                      a.key_dim - channel};
    };
    Channels x{};
    Channels d{};
    if (channel < a.key_dim) {
      if (a.l2norm) x = AnyAccess::load<kLaneChannels>(place(g.input, a.type, head));
#pragma unroll 2
      for (int member = 0; member < group; ++member) {
        const Channels part =
            AnyAccess::load<kLaneChannels>(place(g.parts, FloatType::fp32, head * group + member));
#pragma unroll
        for (int i = 0; i < kLaneChannels; ++i) d.x[i] += part.x[i];
      }
    }
    if (a.l2norm) {
      const float factor = rsqrtf(dot(x, x) + kNormEpsilon);
#pragma unroll
      for (float& element : x.x) element *= factor;
      const float along = dot(x, d);
#pragma unroll
      for (int i = 0; i < kLaneChannels; ++i) d.x[i] = factor * (d.x[i] - along * x.x[i]);
    }
    if (channel < a.key_dim) AnyAccess::store(place(g.gradient, a.type, head), d);
  }
}

void enqueue(const DeltaInputs& a, const Gather& g, cudaStream_t stream) {
  const int64_t blocks = std::min<int64_t>((g.rows * a.key_heads - 1) / kWarps + 1, 1 << 16);
  delta_backward_gather<<<static_cast<unsigned>(blocks), 32 * kWarps, 0, stream>>>(a, g);
}

}  // namespace

cudaError_t launch_gather(const DeltaBackward& a, const BackwardBuffers& buffers,
                          cudaStream_t stream) {
  enqueue(a, {a.q, buffers.d_q, a.d_q, a.tokens}, stream);
  enqueue(a, {a.k, buffers.d_k, a.d_k, a.tokens * a.updates}, stream);
  return cudaGetLastError();
}

}  // namespace assay::gpu
