// The kernels behind prefill.h. Their arguments have passed its checks.
#pragma once

#include "assay/gpu/delta/prefill.h"
#include "assay/gpu/delta/prefill_schedule.h"

namespace assay::gpu {

inline constexpr int kLargestHead = 256;

cudaError_t launch_portable(const DeltaPrefill& arguments, cudaStream_t stream);

namespace hopper {

// How many columns of the state one block carries.
__host__ __device__ constexpr int block_columns(int key_dim) { return key_dim <= 128 ? 128 : 64; }

enum class Pass : uint8_t { links, outputs };

cudaError_t launch_plan(const DeltaPrefill& arguments, const Capacity& capacity,
                        const Schedule& schedule, cudaStream_t stream);
cudaError_t launch_chain(const DeltaPrefill& arguments, const Schedule& schedule,
                         cudaStream_t stream);
cudaError_t launch_pass(Pass pass, const DeltaPrefill& arguments, const Capacity& capacity,
                        const Schedule& schedule, cudaStream_t stream);

}  // namespace hopper
}  // namespace assay::gpu
