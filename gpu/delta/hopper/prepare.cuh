// The part of a chunk that does not depend on the state: T, the scores, and the factors.
#pragma once

#include "assay/gpu/delta/hopper/rows.cuh"
#include "assay/gpu/hopper/wgmma.cuh"

namespace assay::gpu::hopper {

template <class C>
class PrepareGroup {
 public:
  using Element = typename C::Element;

  __device__ PrepareGroup(const Parameters& parameters, SharedMemory<C>& shared, int group,
                          int warp)
      : parameters_(parameters),
        a_(parameters.arguments),
        shared_(shared),
        work_(shared.work),
        group_(group),
        turn_(group - C::kStateGroups),
        warp_(warp),
        scratch_(shared.scratch[turn_]) {}

  __device__ void run() {
    if (is_leader()) {
      for (int chunk = turn_; chunk < kStages; chunk += kPrepareGroups) load_inputs(chunk);
    }
    RowScalars<Element> scalars(a_, work_, warp_);
    scalars.fetch(turn_);
    clear_matrices();
    scalars.share(scalars_of(turn_));
    scalars.fetch(turn_ + kPrepareGroups);
    sync_group(group_);

    const int chunks = uniform(work_.chunks);
    for (int chunk = turn_; chunk < chunks; chunk += kPrepareGroups) {
      KeysAndQueries<C>& inputs = shared_.inputs[chunk % kStages];
      if constexpr (!kLoadsAhead) {
        wait_for_buffers(chunk);
        refill_stage(chunk);
      }
      shared_.inputs_arrived[chunk % kStages].wait(chunk / kStages);
      mend_inputs(inputs, uniform(work_.tokens_left(chunk)));

      Accumulator solver[4];
      start_keys_times(inputs, inputs.keys, solver);
      if (a_.l2norm) {
        measure_rows(inputs);
        sync_group(group_);
      }
      const ChunkScalars& mine = scalars_of(chunk);
      couple_updates(mine, solver);
      scratch_.inverse.invert(solver, group_, warp_);
      // The first warps are done early, and use the wait for the others.
      scalars.share(scalars_of(chunk + kPrepareGroups));
      scalars.fetch(chunk + 2 * kPrepareGroups);

      if constexpr (kLoadsAhead) wait_for_buffers(chunk);
      if constexpr (kLoadsAhead) refill_stage(chunk);
      store_solver(mine, solver);
      if constexpr (C::kHasQueries) {
        Accumulator scores[C::kQueryBlocks];
        start_keys_times(inputs, inputs.queries, scores);
        store_scores(mine, scores);
      }
      store_factors(mine);
      fence_async_proxy();
      shared_.prepared[turn_].arrive();
      sync_group(group_);
    }
  }

 private:
  static constexpr int kStages = C::kStages;
  static constexpr bool kLoadsAhead = kStages > kPrepareGroups;
  static constexpr int kLoadWarp = 1;  // The first has the gates, and the last two more of T.
  static constexpr bool kFindsMissing = C::kPass == Pass::checkpoints;
  static constexpr bool kIsAdjoint = C::kPass == Pass::adjoint;
  static constexpr bool kIsFp16 = std::is_same_v<Element, Fp16>;

  __device__ bool is_leader() const { return warp_ == kLoadWarp && is_elected(); }

  __device__ void load_inputs(int chunk) {
    if (chunk >= work_.chunks) return;
    const auto source = [&](const CUtensorMap& map, int tile, int of_chunk, int per_token) {
      return TileSource{&map, tile * kTileColumns, work_.key_head,
                        work_.token_of(of_chunk) * per_token};
    };
    KeysAndQueries<C>& inputs = shared_.inputs[chunk % kStages];
    MBarrier& arrived = shared_.inputs_arrived[chunk % kStages];
    arrived.arrive_expecting(C::kHasQueries ? sizeof(inputs) : sizeof(inputs.keys));
#pragma unroll
    for (int tile = 0; tile < C::kKeyTiles; ++tile) {
      inputs.keys[tile].start_load(source(parameters_.k, tile, chunk, a_.updates), arrived);
      if (C::kHasQueries)
        inputs.queries[tile].start_load(source(parameters_.q, tile, chunk, 1), arrived);
    }
    if (chunk + kPrepareGroups >= work_.chunks) return;
#pragma unroll
    for (int tile = 0; tile < C::kKeyTiles; ++tile) {
      prefetch_to_l2(source(parameters_.k, tile, chunk + kPrepareGroups, a_.updates));
      if (C::kHasQueries) prefetch_to_l2(source(parameters_.q, tile, chunk + kPrepareGroups, 1));
    }
  }

  __device__ ChunkScalars& scalars_of(int chunk) const {
    return scratch_.scalars[chunk / kPrepareGroups % 2];
  }

  // Until the state groups are done with this group's last chunk.
  __device__ void wait_for_buffers(int chunk) {
    if (chunk >= kPrepareGroups) shared_.consumed[turn_].wait(chunk / kPrepareGroups - 1);
  }

  // That chunk's stage.
  __device__ void refill_stage(int chunk) {
    if (chunk >= kPrepareGroups && is_leader()) load_inputs(chunk - kPrepareGroups + kStages);
  }

  // What no chunk writes: the blocks above the diagonal, and the factors if there is no l2norm.
  __device__ void clear_matrices() {
    for (auto& part : shared_.matrices[turn_].solver) part.zero_rows(16 * warp_, 16 * warp_ + 16);
#pragma unroll
    for (int j = 0; j < C::kQueryBlocks; ++j) {
      for (auto& part : shared_.matrices[turn_].scores) part.store(j, warp_, {});
    }
    row_factor(scratch_.key_factor) = 1;
    row_factor(scratch_.query_factor) = a_.scale;
    __syncwarp();
  }

  __device__ float& row_factor(float* factors) const {
    return factors[16 * warp_ + lane_index() % 16];
  }

  // The changes that must come before any product. Most chunks need none.
  __device__ void mend_inputs(KeysAndQueries<C>& inputs, int tokens_left) {
    // Only that pass sums over queries.
    constexpr bool kMendsQueries = kIsAdjoint;
    const int rows_left = tokens_left * a_.updates;
    const bool tames = kIsFp16 && a_.l2norm;
    if (rows_left >= kChunkRows && !tames && !(kMendsQueries && tokens_left < C::kQueryRows))
      return;
    // Rows past the end are another sequence's. They may hold NaN, which a factor of 0 would not
    // hide.
    for (auto& tile : inputs.keys) tile.zero_rows(max(rows_left, 16 * warp_), 16 * warp_ + 16);
    if (kMendsQueries && warp_ < C::kQueryBlocks) {
      for (auto& tile : inputs.queries)
        tile.zero_rows(max(tokens_left, 16 * warp_), 16 * warp_ + 16);
    }
    if constexpr (kIsFp16) {
      if (tames)
        row_factor(scratch_.key_factor) =
            tame_keys(inputs.keys, warp_, inverse_length<Element>(inputs.keys, warp_));
    }
    fence_async_proxy();
    sync_group(group_);
  }

  __device__ void measure_rows(KeysAndQueries<C>& inputs) {
    if (!kIsFp16) row_factor(scratch_.key_factor) = inverse_length<Element>(inputs.keys, warp_);
    if (C::kHasQueries && warp_ < C::kQueryBlocks) {
      row_factor(scratch_.query_factor) = a_.scale * inverse_length<Element>(inputs.queries, warp_);
    }
  }

  // K Xᵀ
  template <int Rows>
  __device__ void start_keys_times(const KeysAndQueries<C>& inputs,
                                   const SwizzledTile<Rows> (&tiles)[C::kKeyTiles],
                                   Accumulator (&products)[Rows / 16]) const {
    wgmma_fence();
#pragma unroll
    for (int j = 0; j < C::kKeyBlocks; ++j) {
      wgmma<Element, Rows / 16>(products, inputs.keys[j / 4].columns(j % 4),
                                tiles[j / 4].columns(j % 4), j > 0);
    }
    wgmma_commit();
  }

  // Turns K Kᵀ into A = diag(β) (K Kᵀ ⊙ D). Above the diagonal it is left unmasked, since the
  // inverse ignores that.
  __device__ void couple_updates(const ChunkScalars& scalars, Accumulator (&a)[4]) const {
    const float2 beta = kFindsMissing ? float2{1, 1} : of_my_rows(scalars.beta, warp_);
    const float2 key_factor = of_my_rows(scratch_.key_factor, warp_);
    const float2 gate = of_my_rows(scalars.row_gate, warp_);
    wgmma_wait();
    fence_registers(a);
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      if (j > warp_) continue;
      a[j] = decayed(scale_columns(a[j], ColumnValues(scratch_.key_factor + 16 * j)),
                     {beta.x * key_factor.x, beta.y * key_factor.y}, gate,
                     scalars.row_gate + 16 * j, 1);
      if (kFindsMissing) a[j] = scale_columns(a[j], ColumnValues(scalars.beta + 16 * j));
    }
  }

  __device__ void store_solver(const ChunkScalars& scalars, const Accumulator (&t)[4]) {
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      if (j > warp_) continue;
      Fragment parts[C::kSolverParts];
      split<Element>(kFindsMissing || kIsAdjoint
                         ? t[j]
                         : scale_columns(t[j], ColumnValues(scalars.beta + 16 * j)),
                     parts);
#pragma unroll
      for (int part = 0; part < C::kSolverParts; ++part)
        shared_.matrices[turn_].solver[part].store(warp_, j, parts[part]);
    }
  }

  // Computed transposed, because a product has 64 rows, and a chunk may have fewer tokens.
  __device__ void store_scores(const ChunkScalars& scalars,
                               Accumulator (&scores)[C::kQueryBlocks]) {
    const float2 key_factor = of_my_rows(scratch_.key_factor, warp_);
    const float2 gate = of_my_rows(scalars.row_gate, warp_);
    wgmma_wait();
    fence_registers(scores);
    // A constant, where the number of query rows implies it.
    const int updates = C::kQueryBlocks == 2 ? a_.updates : 4 / C::kQueryBlocks;
#pragma unroll
    for (int j = 0; j < C::kQueryBlocks; ++j) {
      if (warp_ >= (j + 1) * updates) continue;
      Accumulator block =
          decayed(scale_columns(scores[j], ColumnValues(scratch_.query_factor + 16 * j)),
                  key_factor, gate, scalars.token_gate + 16 * j, -1);
      if (warp_ >= j * updates) {
        block = transformed(block, [&](int row, int token, float x) {
          return 16 * warp_ + row < (16 * j + token + 1) * updates ? x : 0.0F;
        });
      }
      Fragment parts[C::kParts];
      split<Element>(block, parts);
#pragma unroll
      for (int part = 0; part < C::kParts; ++part)
        shared_.matrices[turn_].scores[part].store_transposed(j, warp_, parts[part]);
    }
  }

  __device__ void store_factors(const ChunkScalars& scalars) {
    ChunkFactors& factors = shared_.factors[turn_];
    const int i = threadIdx.x % kChunkRows;
    const float last_gate = scalars.row_gate[kChunkRows - 1];
    if (warp_ < 2) {
      factors.read[i] = scratch_.query_factor[i] * fast_exp2(scalars.token_gate[i]);
      if (i == 0) factors.decay = fast_exp2(last_gate);
    } else {
      const float key_factor = scratch_.key_factor[i];
      factors.recall[i] =
          key_factor * (kIsAdjoint ? -scalars.beta[i] : 1) * fast_exp2(scalars.row_gate[i]);
      factors.write[i] = key_factor * (kFindsMissing ? scalars.beta[i] : 1) *
                         fast_exp2(last_gate - scalars.row_gate[i]);
    }
  }

  const Parameters& parameters_;
  const DeltaPrefill& a_;
  SharedMemory<C>& shared_;
  const Work& work_;
  int group_;
  int turn_;
  int warp_;
  PrepareScratch<C>& scratch_;
};

}  // namespace assay::gpu::hopper
