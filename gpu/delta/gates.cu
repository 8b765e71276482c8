// Raw gates get a launch of their own. The passes would each compute them again, in the warps that
// already limit their speed.
#include <algorithm>

#include "assay/gpu/delta/kernels.h"
#include "assay/gpu/stream/gates.cuh"

namespace assay::gpu {
namespace {

constexpr int kThreads = 256;

__global__ void __launch_bounds__(kThreads)
    delta_gates(const __grid_constant__ DeltaPrefill a, float* g, float* beta) {
  const int64_t count = a.tokens * a.value_heads;
  for (int64_t i = int64_t{blockIdx.x} * kThreads + threadIdx.x; i < count;
       i += int64_t{gridDim.x} * kThreads) {
    const int64_t token = i / a.value_heads;
    const int head = static_cast<int>(i - token * a.value_heads);
    const float gate = log_gate_of(a, a.raw, token, head);
    for (int64_t row = token * a.updates; row < (token + 1) * a.updates; ++row)
      beta[row * a.value_heads + head] = beta_of(a, a.raw, row, head);
    g[i] = gate;
  }
}

}  // namespace

cudaError_t launch_gates(const DeltaPrefill& a, float* g, float* beta, cudaStream_t stream) {
  const int64_t blocks = std::min<int64_t>((a.tokens * a.value_heads - 1) / kThreads + 1, 1 << 20);
  delta_gates<<<static_cast<unsigned>(blocks), kThreads, 0, stream>>>(a, g, beta);
  return cudaGetLastError();
}

}  // namespace assay::gpu
