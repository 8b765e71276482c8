// What the host decides about cutting a call's sequences, and what that needs of the workspace.
#pragma once

#include "assay/gpu/delta/backward.h"
#include "assay/gpu/delta/hopper/schedule.h"
#include "assay/gpu/delta/prefill.h"
#include "assay/gpu/workspace.h"

namespace assay::gpu::hopper {

class Planner {
 public:
  // The arguments must outlive this.
  Planner(const DeltaPrefill& arguments, int multiprocessors);
  Planner(const DeltaBackward& arguments, int multiprocessors);

  // Takes nothing, and leaves `pieces` null, if the call needs no plan.
  Schedule schedule_in(WorkspaceCursor& workspace) const;

 private:
  void set_capacity(int multiprocessors, int columns, bool may_cut);
  int room_for_links() const;
  bool needs_plan() const;

  const DeltaSequences& a_;
  Capacity capacity_{};
};

}  // namespace assay::gpu::hopper
