#include "assay/gpu/delta/backward.h"

#include <limits>

#include "assay/gpu/delta/hopper/planner.h"
#include "assay/gpu/delta/kernels.h"
#include "assay/gpu/workspace.h"

namespace assay::gpu {
namespace {

bool runs_on_hopper(const DeltaBackward& a, DeltaKernel kernel) {
  return kernel != DeltaKernel::portable && why_unsupported(a, DeltaKernel::hopper) == nullptr;
}

int64_t chunk_slots(const DeltaBackward& a) {
  return hopper::first_chunk_slot(a.sequences, a.tokens, a.updates);
}

BackwardBuffers buffers_in(WorkspaceCursor& workspace, const DeltaBackward& a, bool on_hopper) {
  const int64_t rows = a.tokens * a.updates;
  BackwardBuffers buffers{};
  const auto take = [&](int64_t count, int channels) {
    return workspace.take_rows(on_hopper ? a.type : FloatType::fp32, count, a.value_heads,
                               channels);
  };
  buffers.e = take(rows, a.value_dim);
  if (on_hopper) {
    const int64_t elements = chunk_slots(a) * a.value_heads * a.key_dim * a.value_dim;
    buffers.x = a.d_v;
    buffers.states = workspace.take<uint16_t>(elements);
    buffers.d_states = workspace.take<uint16_t>(elements);
    buffers.schedule = hopper::Planner(a, multiprocessors()).schedule_in(workspace);
  } else {
    buffers.x = take(rows, a.value_dim);
    buffers.d_q = take(a.tokens, a.key_dim);
    buffers.d_k = take(rows, a.key_dim);
    buffers.closing = workspace.take<float>(a.sequences * a.value_heads * a.key_dim);
  }
  return buffers;
}

}  // namespace

const char* why_unsupported(const DeltaBackward& arguments, DeltaKernel kernel) {
  const DeltaBackward& a = arguments;
  if (const char* reason = why_malformed(a)) return reason;
  if (a.tokens > 0 && (a.d_o.data == nullptr || a.d_q.data == nullptr || a.d_k.data == nullptr ||
                       a.d_v.data == nullptr || a.d_beta.data == nullptr)) {
    return "d_o, d_q, d_k, d_v and d_beta must not be null";
  }
  if (kernel != DeltaKernel::hopper) return why_not_portable();
  const bool views_fit = can_map(like_o(a, a.d_o)) && can_map(like_q(a, a.d_q)) &&
                         can_map(like_k(a, a.d_k)) && can_map(like_v(a, a.d_v));
  if (const char* reason = why_not_hopper(a, views_fit)) return reason;
  return chunk_slots(a) * a.value_heads > std::numeric_limits<int32_t>::max()
             ? "the Hopper kernel takes up to 2^31 chunks times heads"
             : nullptr;
}

size_t workspace_bytes(const DeltaBackward& arguments, DeltaKernel kernel) {
  if (why_malformed(arguments) != nullptr) return 0;
  WorkspaceCursor workspace(nullptr);
  buffers_in(workspace, arguments, runs_on_hopper(arguments, kernel));
  return workspace.used();
}

cudaError_t launch(const DeltaBackward& arguments, cudaStream_t stream, DeltaKernel kernel) {
  if (why_unsupported(arguments, kernel) != nullptr) return cudaErrorInvalidValue;
  const bool on_hopper = runs_on_hopper(arguments, kernel);
  WorkspaceCursor workspace(arguments.workspace);
  const BackwardBuffers buffers = buffers_in(workspace, arguments, on_hopper);
  if (!has_workspace(arguments, workspace.used())) return cudaErrorInvalidValue;
  const cudaError_t error = on_hopper ? hopper::launch_sweeps(arguments, buffers, stream)
                                      : launch_portable(arguments, buffers, stream);
  if (error != cudaSuccess || arguments.tokens == 0) return error;
  return (on_hopper ? hopper::launch_gradients : launch_gather)(arguments, buffers, stream);
}

}  // namespace assay::gpu
