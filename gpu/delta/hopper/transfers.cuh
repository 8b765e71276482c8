// A pass's traffic by TMA. The preparing groups issue all of it, since the state groups' next
// product would wait for whichever of their warps did.
#pragma once

#include "assay/gpu/delta/hopper/rows.cuh"

namespace assay::gpu::hopper {

// A whole preparing group calls each function. Its first two warps act, since they have the fewest
// blocks of T.
template <class C>
class Transfers {
 public:
  __device__ Transfers(const Parameters& parameters, SharedMemory<C>& shared, int group, int warp)
      : p_(parameters), shared_(shared), work_(shared.work), group_(group), warp_(warp) {}

  // Keys and queries. The chunk's stage must be free.
  __device__ void load_inputs(int chunk) {
    if (!is_leader(kInputWarp)) return;
    const int past_end = chunk - work_.chunks;
    if (past_end >= 0) return prefetch_for_successor(past_end);
    const int head = work_.key_head;
    const int token = work_.token_of(chunk);
    const int updates = p_.arguments.updates;
    KeysAndQueries<C>& inputs = shared_.inputs[chunk % C::kStages];
    MBarrier& arrived = shared_.inputs_arrived[chunk % C::kStages];
    arrived.arrive_expecting(C::kHasQueries ? sizeof(inputs) : sizeof(inputs.keys));
#pragma unroll
    for (int tile = 0; tile < C::kKeyTiles; ++tile) {
      inputs.keys[tile].start_load({&p_.k, tile * kTileColumns, head, token * updates}, arrived);
      if (C::kHasQueries)
        inputs.queries[tile].start_load({&p_.q, tile * kTileColumns, head, token}, arrived);
    }
    if (kPrefetchesInputs && past_end + kPrepareGroups < 0)
      prefetch_inputs(work_, chunk + kPrepareGroups);
  }

  __device__ void prefetch_values(int chunk) {
    if (!is_leader(kValueWarp) || chunk >= work_.chunks || !has_values()) return;
    for_each_tile(p_.v, chunk, value_rows(), [](int, const TileSource& at) { prefetch_to_l2(at); });
  }

  // Into the tiles of this group's last chunk, which the state groups must be done with.
  __device__ void load_values(int chunk) {
    if (!is_leader(kValueWarp) || !has_values()) return;
    const int step = chunk + kPrepareGroups < work_.chunks ? kPrepareGroups * work_.step : 0;
    wait_for_stores();
    for_each_tile(p_.v, chunk, value_rows(), [&](int tile, TileSource at) {
      MBarrier& arrived = shared_.values_arrived[tile][chunk % 2];
      arrived.arrive_expecting(C::kValueRows * kRowBytes);
      shared_.values[tile][chunk % 2].start_load(at, arrived);
      at.row += step * value_rows();
      prefetch_to_l2(at);
    });
  }

  // What the state groups have left in the chunk's value tiles.
  __device__ void store_results(int chunk, int tokens_left) {
    if (finds_links<C::kPass>(p_)) return;
    const int per_token = C::kPass == Pass::outputs ? 1 : p_.arguments.updates;
    // TMA moves a whole chunk's rows, and so would run on into the next sequence.
    if (tokens_left * p_.arguments.updates + p_.arguments.updates <= kChunkRows) {
      for_each_tile(p_.o, chunk, per_token, [&](int tile, const TileSource& at) {
        copy_rows(shared_.values[tile][chunk % 2], tokens_left * per_token, at, p_.arguments.o);
      });
      sync_group(group_);
    } else if (is_leader(kValueWarp)) {
      for_each_tile(p_.o, chunk, per_token, [&](int tile, const TileSource& at) {
        shared_.values[tile][chunk % 2].start_store(at);
      });
    }
  }

  // Before the block ends.
  __device__ void finish() {
    if (is_leader(kValueWarp)) wait_for_stores();
  }

 private:
  static constexpr int kValueWarp = 0;
  static constexpr int kInputWarp = 1;

  // Where the stages alone do not cover the memory's latency.
  static constexpr bool kPrefetchesInputs =
      C::kStages == kPrepareGroups || (C::kPass == Pass::outputs && C::kQueryRows < kChunkRows);

  __device__ void prefetch_inputs(const Work& work, int chunk) const {
    const int head = work.key_head;
    const int token = work.token_of(chunk);
#pragma unroll
    for (int tile = 0; tile < C::kKeyTiles; ++tile) {
      prefetch_to_l2({&p_.k, tile * kTileColumns, head, token * p_.arguments.updates});
      if (C::kHasQueries) prefetch_to_l2({&p_.q, tile * kTileColumns, head, token});
    }
  }

  // Blocks of equal length all start at once, and would all wait for memory, which is idle while
  // they end. So each fetches what a later one needs first.
  __device__ void prefetch_for_successor(int chunk) const {
    const Work& next = shared_.successor;
    if (C::kPass == Pass::links || chunk >= min(next.chunks, kPrepareGroups)) return;
    prefetch_inputs(next, chunk);
    const Strided<const float, 2>& state = next.state_before;
    const int value_dim = p_.arguments.value_dim;
    const bool is_one_run = state.stride[0] == value_dim && state.stride[1] == 1 &&
                            reinterpret_cast<uintptr_t>(state.data) % 16 == 0;
    if (chunk == 0 && is_one_run && next.first_column == 0)
      prefetch_to_l2(state.data, p_.arguments.key_dim * value_dim * sizeof(float));
  }

  __device__ bool is_leader(int warp) const { return warp_ == warp && is_elected(); }
  __device__ bool has_values() const {
    return C::kPass != Pass::links || work_.has_matrix == nullptr;
  }
  // For each token.
  __device__ int value_rows() const { return C::kValuesByToken ? 1 : p_.arguments.updates; }

  // visit(a state group, the place of its channels of the chunk)
  template <class Visit>
  __device__ void for_each_tile(const CUtensorMap& map, int chunk, int per_token,
                                Visit visit) const {
    const TileSource at{&map, work_.first_column, work_.head, work_.token_of(chunk) * per_token};
    const bool has_two = C::kStateGroups == 2 && work_.columns > kTileColumns;
    visit(0, at);
    if (has_two) visit(C::kStateGroups - 1, {&map, at.channel + kTileColumns, at.head, at.row});
  }

  const Parameters& p_;
  SharedMemory<C>& shared_;
  const Work& work_;
  int group_;
  int warp_;
};

}  // namespace assay::gpu::hopper
