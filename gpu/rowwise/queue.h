// Not for callers: launch.h is.
#pragma once

#include <cuda_runtime_api.h>

#include "assay/gpu/hardware.h"
#include "assay/gpu/workspace.h"

namespace assay::gpu::rowwise {

// Takes an operation's launches. An operation is written once, as a function `enqueue`. Rehearsing
// that launches nothing, and tells how much workspace it takes and whether it would refuse.
class Queue : public WorkspaceCursor {
 public:
  Queue() : WorkspaceCursor(nullptr) {}
  Queue(void* workspace, cudaStream_t stream)
      : WorkspaceCursor(workspace), stream_(stream), is_rehearsal_(false) {}

  // Keeps the first reason, and returns whether there has been none.
  bool require(bool holds, const char* otherwise) {
    if (!holds && refusal_ == nullptr) refusal_ = otherwise;
    return refusal_ == nullptr;
  }

  // work(stream) returns a cudaError_t. It is left out in a rehearsal, and after an error.
  template <class Work>
  void run(Work work) {
    if (!is_rehearsal_ && error_ == cudaSuccess) error_ = work(stream_);
  }

  const char* refusal(const void* workspace, size_t size) const {
    if (refusal_ != nullptr) return refusal_;
    const bool is_usable =
        workspace != nullptr && reinterpret_cast<uintptr_t>(workspace) % 256 == 0;
    if (used() > (is_usable ? size : 0)) return "the workspace is too small, or not aligned";
    return why_not_portable();
  }
  cudaError_t error() const { return error_; }

 private:
  cudaStream_t stream_ = nullptr;
  bool is_rehearsal_ = true;
  const char* refusal_ = nullptr;
  cudaError_t error_ = cudaSuccess;
};

}  // namespace assay::gpu::rowwise
