// The part of a chunk that does not depend on the state: T, the scores, and the factors.
#pragma once

#include "assay/gpu/delta/prefill_hopper_rows.cuh"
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
      mend_keys(inputs, uniform(work_.tokens_left(chunk)) * a_.updates);

      Sums solver[4];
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
      if constexpr (C::kHasOutputs) {
        Sums scores[C::kQueryBlocks];
        start_keys_times(inputs, inputs.queries, scores);
        store_scores(mine, scores);
      }
      store_factors(mine);
      publish_shared_writes();
      shared_.prepared[turn_].arrive();
      sync_group(group_);
    }
  }

 private:
  static constexpr int kStages = C::kStages;
  static constexpr bool kLoadsAhead = kStages > kPrepareGroups;
  static constexpr int kLoadWarp = 1;  // The first has the gates, and the last two more of T.
  static constexpr bool kIsFp16 = std::is_same_v<Element, Fp16>;

  __device__ bool is_leader() const { return warp_ == kLoadWarp && is_elected(); }

  __device__ void load_inputs(int chunk) {
    if (chunk >= work_.chunks) return;
    const auto source = [&](const CUtensorMap& map, int tile, int of_chunk, int per_token) {
      return TileSource{&map, tile * kTileColumns, work_.key_head,
                        work_.token_of(of_chunk) * per_token};
    };
    KeysAndQueries<C>& inputs = shared_.inputs[chunk % kStages];
    PhaseBarrier& arrived = shared_.inputs_arrived[chunk % kStages];
    arrived.arrive_expecting(C::kHasOutputs ? sizeof(inputs) : sizeof(inputs.keys));
#pragma unroll
    for (int tile = 0; tile < C::kKeyTiles; ++tile) {
      inputs.keys[tile].start_load(source(parameters_.k, tile, chunk, a_.updates), arrived);
      if (C::kHasOutputs)
        inputs.queries[tile].start_load(source(parameters_.q, tile, chunk, 1), arrived);
    }
    if (chunk + kPrepareGroups >= work_.chunks) return;
#pragma unroll
    for (int tile = 0; tile < C::kKeyTiles; ++tile) {
      prefetch_to_l2(source(parameters_.k, tile, chunk + kPrepareGroups, a_.updates));
      if (C::kHasOutputs) prefetch_to_l2(source(parameters_.q, tile, chunk + kPrepareGroups, 1));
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
    for (int j = 0; j < C::kQueryBlocks; ++j) shared_.matrices[turn_].scores.store(j, warp_, {});
    row_factor(scratch_.key_factor) = 1;
    row_factor(scratch_.query_factor) = a_.scale;
    __syncwarp();
  }

  __device__ float& row_factor(float* factors) const {
    return factors[16 * warp_ + lane_index() % 16];
  }

  // The changes to the keys that must come before any product. Most chunks need none.
  __device__ void mend_keys(KeysAndQueries<C>& inputs, int rows_left) {
    const bool tames = kIsFp16 && a_.l2norm;
    if (rows_left >= kChunkRows && !tames) return;
    // Rows past the end are another sequence's. They may hold NaN, which a factor of 0 would not
    // hide.
    for (auto& tile : inputs.keys) tile.zero_rows(max(rows_left, 16 * warp_), 16 * warp_ + 16);
    if constexpr (kIsFp16) {
      if (tames)
        row_factor(scratch_.key_factor) =
            tame_keys(inputs.keys, warp_, inverse_length<Element>(inputs.keys, warp_));
    }
    publish_shared_writes();
    sync_group(group_);
  }

  __device__ void measure_rows(KeysAndQueries<C>& inputs) {
    if (!kIsFp16) row_factor(scratch_.key_factor) = inverse_length<Element>(inputs.keys, warp_);
    if (C::kHasOutputs && warp_ < C::kQueryBlocks) {
      row_factor(scratch_.query_factor) = a_.scale * inverse_length<Element>(inputs.queries, warp_);
    }
  }

  // K Xᵀ
  template <int Rows>
  __device__ void start_keys_times(const KeysAndQueries<C>& inputs,
                                   const SwizzledTile<Rows> (&tiles)[C::kKeyTiles],
                                   Sums (&products)[Rows / 16]) const {
    begin_products();
#pragma unroll
    for (int j = 0; j < C::kKeyBlocks; ++j) {
      start_product<Element, Rows / 16>(products, inputs.keys[j / 4].columns(j % 4),
                                        tiles[j / 4].columns(j % 4), j > 0);
    }
    commit_products();
  }

  // This lane's two rows' values.
  __device__ float2 of_my_rows(const float* values) const {
    return {values[16 * warp_ + fragment_row(0)], values[16 * warp_ + fragment_row(1)]};
  }

  // Multiplies element (i, j) by row_factor_i · column_factor_j · 2^(sign · (row_gate_i −
  // column_gate_j)).
  __device__ static Sums decayed(const Sums& block, float2 row_factor, float2 row_gate,
                                 const float* column_factors, const float* column_gates,
                                 float sign) {
    Sums result = scale_columns(block, ColumnValues(column_factors));
    const ColumnValues gates(column_gates);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float factor = i % 2 == 0 ? row_factor.x : row_factor.y;
      const float gate = i % 2 == 0 ? row_gate.x : row_gate.y;
      result.quarter[i].x *= factor * fast_exp2(sign * (gate - gates.in(i).x));
      result.quarter[i].y *= factor * fast_exp2(sign * (gate - gates.in(i).y));
    }
    return result;
  }

  // Turns K Kᵀ into A = diag(β) (K Kᵀ ⊙ D). Above the diagonal it is left unmasked, since the
  // inverse ignores that.
  __device__ void couple_updates(const ChunkScalars& scalars, Sums (&a)[4]) const {
    const float2 beta = of_my_rows(scalars.beta);
    const float2 key_factor = of_my_rows(scratch_.key_factor);
    const float2 gate = of_my_rows(scalars.row_gate);
    wait_for_products();
    settle(a);
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      if (j > warp_) continue;
      a[j] = decayed(a[j], {beta.x * key_factor.x, beta.y * key_factor.y}, gate,
                     scratch_.key_factor + 16 * j, scalars.row_gate + 16 * j, 1);
    }
  }

  __device__ void store_solver(const ChunkScalars& scalars, const Sums (&t)[4]) {
    auto& parts = shared_.matrices[turn_].solver;
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      if (j > warp_) continue;
      const Sums exact = scale_columns(t[j], ColumnValues(scalars.beta + 16 * j));
      const Fragment high = narrowed<Element>(exact);
      parts[0].store(warp_, j, high);
      if constexpr (C::kSolverParts == 2) {
        parts[1].store(warp_, j, narrowed<Element>(exact - widened<Element>(high)));
      }
    }
  }

  // Computed transposed, because a product has 64 rows, and a chunk may have fewer tokens.
  __device__ void store_scores(const ChunkScalars& scalars, Sums (&scores)[C::kQueryBlocks]) {
    const float2 key_factor = of_my_rows(scratch_.key_factor);
    const float2 gate = of_my_rows(scalars.row_gate);
    wait_for_products();
    settle(scores);
    // A constant, where the number of query rows implies it.
    const int updates = C::kQueryBlocks == 2 ? a_.updates : 4 / C::kQueryBlocks;
#pragma unroll
    for (int j = 0; j < C::kQueryBlocks; ++j) {
      if (warp_ >= (j + 1) * updates) continue;
      Sums block = decayed(scores[j], key_factor, gate, scratch_.query_factor + 16 * j,
                           scalars.token_gate + 16 * j, -1);
      if (warp_ >= j * updates) {
        block = transformed(block, [&](int row, int token, float x) {
          return 16 * warp_ + row < (16 * j + token + 1) * updates ? x : 0.0F;
        });
      }
      shared_.matrices[turn_].scores.store_transposed(j, warp_, narrowed<Element>(block));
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
      factors.recall[i] = scratch_.key_factor[i] * fast_exp2(scalars.row_gate[i]);
      factors.write[i] = scratch_.key_factor[i] * fast_exp2(last_gate - scalars.row_gate[i]);
    }
  }

  const Parameters& parameters_;
  const DeltaPrefill& a_;
  SharedMemory<C>& shared_;
  const Work& work_;
  int group_;
  int turn_;
  int warp_;
  PrepareScratch& scratch_;
};

}  // namespace assay::gpu::hopper
