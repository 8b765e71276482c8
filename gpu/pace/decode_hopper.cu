#include "assay/gpu/pace/kernels.h"
#include "assay/gpu/pace/step.cuh"
#include "assay/gpu/pace/tensor_state.cuh"

namespace assay::gpu::pace {
namespace {

template <Narrow Element>
cudaError_t launch_for(const PaceDecode& a, cudaStream_t stream) {
  constexpr int kBlocks = 8;
  return a.format.grid == PaceGrid::affine
             ? launch_steps<TensorState<Element, true>, WideAccess<Element>, kBlocks>(a, stream)
             : launch_steps<TensorState<Element, false>, WideAccess<Element>, kBlocks>(a, stream);
}

}  // namespace

cudaError_t launch_hopper_steps(const PaceDecode& a, cudaStream_t stream) {
  return a.type == FloatType::bf16 ? launch_for<Bf16>(a, stream) : launch_for<Fp16>(a, stream);
}

}  // namespace assay::gpu::pace
