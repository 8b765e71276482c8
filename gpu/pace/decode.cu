#include "assay/gpu/pace/kernels.h"
#include "assay/gpu/pace/plain_state.cuh"
#include "assay/gpu/pace/step.cuh"
#include "assay/gpu/stream/requirements.h"

namespace assay::gpu {
namespace {

bool runs_on_hopper(const PaceDecode& a) {
  return a.type != FloatType::fp32 && a.key_dim == pace::kRunLength &&
         a.value_dim == pace::kRunLength && a.format.axis == PaceAxis::key &&
         has_aligned_rows(a.q, a.type) && has_aligned_rows(a.k, a.type) &&
         has_aligned_rows(a.v, a.type) && has_aligned_rows(a.o, a.type) && is_hopper();
}

}  // namespace

const char* why_unsupported(const PaceDecode& a) {
  if (const char* reason = why_malformed(a, a.raw)) return reason;
  if (a.tokens != a.sequences || a.updates != 1 || a.cu_seqlens != nullptr)
    return "a PACE step takes one token of each sequence, with one update";
  if (a.o.data == nullptr) return "o must not be null";
  return pace::why_not_pool(a, pace::sizes_of(a));
}

cudaError_t launch(const PaceDecode& a, cudaStream_t stream) {
  if (why_unsupported(a) != nullptr) return cudaErrorInvalidValue;
  return runs_on_hopper(a) ? pace::launch_hopper_steps(a, stream)
                           : pace::launch_steps<pace::PlainState, AnyAccess, 4>(a, stream);
}

}  // namespace assay::gpu
