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
      : p_(parameters), shared_(shared), group_(group), warp_(warp) {}

  // Keys and queries. The chunk's stage must be free.
  __device__ void load_inputs(int chunk) {
    as_leader(kInputWarp, [&](const Work& work) {
      const int past_end = chunk - work.chunks;
      if (past_end >= 0) return prefetch_for_successor(past_end);
      const int token = work.token_of(chunk);
      const int row = token * p_.arguments.updates;
      KeysAndQueries<C>& inputs = shared_.inputs[chunk % C::kStages];
      MBarrier& arrived = shared_.inputs_arrived[chunk % C::kStages];
      arrived.arrive_expecting(C::kHasQueries ? sizeof(inputs) : sizeof(inputs.keys));
#pragma unroll
      for (int tile = 0; tile < C::kKeyTiles; ++tile) {
        const int channel = tile * kTileColumns;
        inputs.keys[tile].start_load({&p_.k, channel, work.key_head, row}, arrived);
        if (C::kHasQueries)
          inputs.queries[tile].start_load({&p_.q, channel, work.key_head, token}, arrived);
      }
      if (kPrefetchesInputs && past_end + kPrepareGroups < 0)
        prefetch_inputs(work, chunk + kPrepareGroups);
    });
  }

  __device__ void prefetch_values(int chunk) {
    as_leader(kValueWarp, [&](const Work& work) {
      if (chunk >= work.chunks || !has_values(work)) return;
      for_each_tile(work, p_.v, chunk, value_rows(),
                    [](int, const TileSource& at) { prefetch_to_l2(at); });
    });
  }

  // Into the tiles of this group's last chunk, which the state groups must be done with.
  __device__ void load_values(int chunk) {
    as_leader(kValueWarp, [&](const Work& work) {
      if (!has_values(work)) return;
      const int step = chunk + kPrepareGroups < work.chunks ? kPrepareGroups * work.step : 0;
      if (C::kPass != Pass::links) wait_for_stores();
      for_each_tile(work, p_.v, chunk, value_rows(), [&](int tile, TileSource at) {
        MBarrier& arrived = shared_.values_arrived[tile][chunk % 2];
        arrived.arrive_expecting(C::kValueRows * kRowBytes);
        shared_.values[tile][chunk % 2].start_load(at, arrived);
        at.row += step * value_rows();
        prefetch_to_l2(at);
      });
    });
  }

  // Once the state groups are done with a chunk: stores what they have left in its value tiles, and
  // fills its stage again.
  __device__ void recycle(int chunk, int tokens_left) {
    const bool has_results = !finds_links<C::kPass>(p_);
    const int per_token = C::kPass == Pass::outputs ? 1 : p_.arguments.updates;
    // TMA moves a whole chunk's rows, and so would run on into the next sequence.
    const bool is_short = (tokens_left + 1) * p_.arguments.updates <= kChunkRows;
    if (__builtin_expect(has_results && is_short, false)) {
      for_each_tile(shared_.work, p_.o, chunk, per_token, [&](int tile, const TileSource& at) {
        copy_rows(shared_.values[tile][chunk % 2], tokens_left * per_token, at, p_.arguments.o);
      });
      sync_group(group_);
    }
    if (warp_ > kInputWarp) return;
    as_leader(kValueWarp, [&](const Work& work) {
      fence_async_proxy();  // For the state groups, which would wait long for their own.
      if (!has_results || is_short) return;
      for_each_tile(work, p_.o, chunk, per_token, [&](int tile, const TileSource& at) {
        shared_.values[tile][chunk % 2].start_store(at);
      });
    });
    load_inputs(chunk + C::kStages);
  }

  // Before the block ends.
  __device__ void finish() {
    as_leader(kValueWarp, [](const Work&) { wait_for_stores(); });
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

  // The Work is read all at once, since each read of shared memory waits behind the products.
  template <class Act>
  __device__ void as_leader(int warp, Act act) const {
    if (warp_ != warp) return;
    const Work work = shared_.work;
    if (is_elected()) act(work);
  }
  __device__ static bool has_values(const Work& work) {
    return C::kPass != Pass::links || work.has_matrix == nullptr;
  }
  // For each token.
  __device__ int value_rows() const { return C::kValuesByToken ? 1 : p_.arguments.updates; }

  // visit(a state group, the place of its channels of the chunk)
  template <class Visit>
  __device__ void for_each_tile(const Work& work, const CUtensorMap& map, int chunk, int per_token,
                                Visit visit) const {
    const TileSource at{&map, work.first_column, work.head, work.token_of(chunk) * per_token};
    const bool has_two = C::kStateGroups == 2 && work.columns > kTileColumns;
    visit(0, at);
    if (has_two) visit(C::kStateGroups - 1, {&map, at.channel + kTileColumns, at.head, at.row});
  }

  const Parameters& p_;
  SharedMemory<C>& shared_;
  int group_;
  int warp_;
};

}  // namespace assay::gpu::hopper
