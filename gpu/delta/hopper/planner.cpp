#include "assay/gpu/delta/hopper/planner.h"

#include <algorithm>

#include "assay/gpu/delta/kernels.h"

namespace assay::gpu::hopper {
namespace {

// Of equal sequences, whose lengths the host knows.
bool gains_from_cuts(int sequences, int chunks, const Capacity& capacity) {
  const auto time_in = [&](int pieces) {
    Estimate estimate(static_cast<int>(divide_up(chunks, pieces)));
    for (int i = 0; i < sequences; ++i) estimate.add_sequence(chunks);
    return estimate.time(capacity);
  };
  const float uncut = time_in(1);
  for (int pieces = 2; pieces <= std::min(kMostPieces, capacity.links / sequences + 1); ++pieces) {
    if (time_in(pieces) < uncut) return true;
  }
  return false;
}

// The last piece could then overwrite the state before the first has read it.
bool is_in_place(const Strided<const float, 4>& before, const Strided<float, 4>& after) {
  return before.data != nullptr && before.data == after.data;
}

}  // namespace

Planner::Planner(const DeltaPrefill& arguments, int multiprocessors) : a_(arguments) {
  set_capacity(multiprocessors, block_columns(a_.key_dim, arguments.precise),
               !arguments.precise && !is_in_place(a_.initial_state, arguments.final_state));
}

Planner::Planner(const DeltaBackward& arguments, int multiprocessors) : a_(arguments) {
  capacity_.sweeps = 2;
  set_capacity(multiprocessors, block_columns(a_.key_dim, false),
               !is_in_place(arguments.d_final_state, arguments.d_initial_state));
}

void Planner::set_capacity(int multiprocessors, int columns, bool may_cut) {
  capacity_.multiprocessors = multiprocessors;
  capacity_.output_blocks = a_.value_heads * static_cast<int>(divide_up(a_.value_dim, columns));
  capacity_.matrix_blocks = a_.value_heads * static_cast<int>(divide_up(a_.key_dim, columns));
  capacity_.eager = a_.splitting == Splitting::eager;
  capacity_.links = may_cut ? room_for_links() : 0;
  const int64_t chunks = divide_up(a_.tokens / a_.sequences, kChunkRows / a_.updates);
  if (capacity_.links > 0 && (a_.cu_seqlens == nullptr || a_.sequences == 1) &&
      !gains_from_cuts(static_cast<int>(a_.sequences), static_cast<int>(chunks), capacity_)) {
    capacity_.links = 0;
  }
}

// Cuts help until the card is full, so the workspace does not grow with the tokens.
int Planner::room_for_links() const {
  constexpr int64_t kShortestUsefulPiece = 4;
  if (a_.splitting == Splitting::never || a_.sequences > kMostScheduledSequences) return 0;
  const int64_t chunks = a_.tokens / (kChunkRows / a_.updates);
  return static_cast<int>(
      std::min<int64_t>({kMostLinks, capacity_.multiprocessors / capacity_.output_blocks,
                         capacity_.eager ? chunks : chunks / kShortestUsefulPiece}));
}

bool Planner::needs_plan() const {
  // The order matters only if some blocks must wait for others.
  const bool needs_order = a_.cu_seqlens != nullptr && a_.sequences > 1 &&
                           a_.sequences <= kMostScheduledSequences &&
                           a_.sequences * capacity_.output_blocks > capacity_.multiprocessors;
  return needs_order || capacity_.links > 0;
}

Schedule Planner::schedule_in(WorkspaceCursor& workspace) const {
  if (!needs_plan()) return {.capacity = capacity_};
  const int64_t heads = int64_t{capacity_.links} * a_.value_heads;
  const int64_t states = heads * a_.key_dim * a_.value_dim;
  return {.capacity = capacity_,
          .counts = workspace.take<Schedule::Counts>(1),
          .pieces = workspace.take<Piece>(a_.sequences + capacity_.links),
          .links = workspace.take<Link>(capacity_.links),
          .has_matrix = workspace.take<bool>(heads),
          .matrices = workspace.take<float>(heads * a_.key_dim * a_.key_dim),
          .states = workspace.take<float>(states),
          .d_states = workspace.take<float>(capacity_.sweeps == 2 ? states : 0)};
}

}  // namespace assay::gpu::hopper
