#include "assay/gpu/delta/hopper/prefill_launches.h"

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

}  // namespace

Launches::Launches(const DeltaPrefill& arguments, int multiprocessors) : a_(arguments) {
  const auto blocks_for = [&](int columns) {
    return a_.value_heads *
           static_cast<int>(divide_up(columns, block_columns(a_.key_dim, a_.precise)));
  };
  capacity_ = {.multiprocessors = multiprocessors,
               .output_blocks = blocks_for(a_.value_dim),
               .matrix_blocks = blocks_for(a_.key_dim),
               .links = 0,
               .eager = a_.splitting == Splitting::eager};
  capacity_.links = room_for_links();
  const int64_t chunks = divide_up(a_.tokens / a_.sequences, kChunkRows / a_.updates);
  if (capacity_.links > 0 && (a_.cu_seqlens == nullptr || a_.sequences == 1) &&
      !gains_from_cuts(static_cast<int>(a_.sequences), static_cast<int>(chunks), capacity_)) {
    capacity_.links = 0;
  }
}

// Cuts help until the card is full, so the workspace does not grow with the tokens.
int Launches::room_for_links() const {
  constexpr int64_t kShortestUsefulPiece = 4;
  if (a_.splitting == Splitting::never || a_.precise || a_.sequences > kMostScheduledSequences)
    return 0;
  // A last piece could overwrite the state before the first has read it.
  if (a_.initial_state.data != nullptr && a_.initial_state.data == a_.final_state.data) return 0;
  const int64_t chunks = a_.tokens / (kChunkRows / a_.updates);
  return static_cast<int>(
      std::min<int64_t>(capacity_.multiprocessors / capacity_.output_blocks,
                        capacity_.eager ? chunks : chunks / kShortestUsefulPiece));
}

bool Launches::needs_plan() const {
  // The order matters only if some blocks must wait for others.
  const bool needs_order = a_.cu_seqlens != nullptr && a_.sequences > 1 &&
                           a_.sequences <= kMostScheduledSequences &&
                           a_.sequences * capacity_.output_blocks > capacity_.multiprocessors;
  return needs_order || capacity_.links > 0;
}

Schedule Launches::schedule_in(WorkspaceCursor& workspace) const {
  const int64_t rows = int64_t{capacity_.links} * a_.value_heads * a_.key_dim;
  return {.counts = workspace.take<Schedule::Counts>(1),
          .pieces = workspace.take<Piece>(a_.sequences + capacity_.links),
          .links = workspace.take<Piece>(capacity_.links),
          .matrices = workspace.take<float>(rows * a_.key_dim),
          .offsets = workspace.take<float>(rows * a_.value_dim)};
}

size_t Launches::workspace_bytes() const {
  WorkspaceCursor workspace(nullptr);
  if (needs_plan()) schedule_in(workspace);
  return workspace.used();
}

cudaError_t Launches::enqueue(cudaStream_t stream) const {
  Schedule schedule{};
  cudaError_t error = cudaSuccess;
  if (needs_plan()) {
    WorkspaceCursor workspace(a_.workspace);
    schedule = schedule_in(workspace);
    error = launch_plan(a_, capacity_, schedule, stream);
  }
  if (error == cudaSuccess && capacity_.links > 0)
    error = launch_links(a_, capacity_, schedule, stream);
  if (error == cudaSuccess && capacity_.links > 1) error = launch_chain(a_, schedule, stream);
  if (error != cudaSuccess) return error;
  return (a_.precise ? launch_precise_outputs : launch_outputs)(a_, capacity_, schedule, stream);
}

}  // namespace assay::gpu::hopper
