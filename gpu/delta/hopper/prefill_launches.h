// Which launches a call of the Hopper kernel makes, and what they need of the workspace.
#pragma once

#include "assay/gpu/delta/hopper/schedule.h"
#include "assay/gpu/delta/prefill.h"
#include "assay/gpu/workspace.h"

namespace assay::gpu::hopper {

class Launches {
 public:
  // The arguments must outlive this.
  Launches(const DeltaPrefill& arguments, int multiprocessors);

  const Capacity& capacity() const { return capacity_; }
  size_t workspace_bytes() const;
  cudaError_t enqueue(cudaStream_t stream) const;

 private:
  int room_for_links() const;
  bool needs_plan() const;
  Schedule schedule_in(WorkspaceCursor& workspace) const;

  const DeltaPrefill& a_;
  Capacity capacity_;
};

}  // namespace assay::gpu::hopper
