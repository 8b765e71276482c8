// The part of a chunk that does not depend on the state: the solver, the scores, and the factors.
//
// The state groups wait for this. All warps run the same code, since a copy for each warp's blocks
// overflows the instruction cache.
#pragma once

#include "assay/gpu/delta/hopper/transfers.cuh"
#include "assay/gpu/hopper/wgmma.cuh"

namespace assay::gpu::hopper {

template <class C>
class PrepareGroup {
 public:
  using Element = typename C::Element;

  __device__ PrepareGroup(const Parameters& parameters, SharedMemory<C>& shared, int group,
                          int warp)
      : a_(parameters.arguments),
        shared_(shared),
        work_(shared.work),
        group_(group),
        turn_(group - C::kStateGroups),
        warp_(warp),
        scratch_(shared.scratch[turn_]),
        transfers_(parameters, shared, group, warp) {}

  __device__ void run() {
    for (int chunk = turn_; chunk < kStages; chunk += kPrepareGroups) transfers_.load_inputs(chunk);
    transfers_.prefetch_values(turn_);
    const int chunks = uniform(work_.chunks);
    const int step = uniform(work_.step * kPrepareGroups);
    int tokens_left = uniform(work_.tokens_left(turn_));
    int chunk = turn_;
    RowScalars<Element> scalars(a_, warp_);
    if (lane_index() == 0) scratch_.sources[warp_] = scalars.source_in(work_);
    __syncwarp();
    const auto fetch_scalars = [&](int turns_ahead) {
      const bool exists = chunk + turns_ahead * kPrepareGroups < chunks;
      scalars.fetch(scratch_.sources[warp_], exists ? tokens_left - turns_ahead * step : 0);
    };
    fetch_scalars(0);
    clear_matrices();
    scalars.share(scalars_of(turn_));
    fetch_scalars(1);
    sync_group(group_);

    for (; chunk < chunks; chunk += kPrepareGroups, tokens_left -= step) {
      __builtin_assume(chunk >= 0);
      KeysAndQueries<C>& inputs = shared_.inputs[chunk % kStages];
      const ChunkScalars& mine = scalars_of(chunk);
      if constexpr (!kLoadsAhead) recycle_buffers(chunk - kPrepareGroups, tokens_left + step);
      shared_.inputs_arrived[chunk % kStages].wait(chunk / kStages);
      mend_inputs(inputs, tokens_left);

      // Whatever can be is done while a product runs.
      Accumulator products[4] = {};
      start_keys_times(inputs, inputs.keys, products);
      const RowScalars<Element> next = scalars;
      fetch_scalars(2);
      if (a_.l2norm) measure_queries(inputs);
      Accumulator diagonal = couple_updates(mine, products);
      // The last warps are done early, and use the wait for the others.
      next.share(scalars_of(chunk + kPrepareGroups));
      Accumulator scores[C::kQueryBlocks] = {};
      if constexpr (C::kHasQueries) start_keys_times(inputs, inputs.queries, scores);
      diagonal = scratch_.inverse.invert_diagonal(warp_, diagonal);
      if constexpr (C::kHasQueries) {
        wgmma_wait();
        fence_registers(scores);
      }
      sync_group(group_);

      // A warp with many blocks of the scores has few of T.
      if constexpr (kLoadsAhead) recycle_buffers(chunk - kPrepareGroups, tokens_left + step);
      if constexpr (C::kHasQueries) store_scores(mine, scores);
      transfers_.load_values(chunk);
      store_factors(mine);
      scratch_.inverse.substitute(warp_, diagonal,
                                  [&](int j, const Accumulator& block) { store_solver(j, block); });
      fence_async_proxy();
      shared_.prepared[turn_].arrive();
      sync_group(group_);
    }
    recycle_buffers(chunk - kPrepareGroups, tokens_left + step);
    transfers_.finish();
  }

 private:
  static constexpr int kStages = C::kStages;
  static constexpr bool kLoadsAhead = kStages > kPrepareGroups;
  static constexpr bool kIsAdjoint = C::kPass == Pass::adjoint;
  static constexpr bool kIsFp16 = std::is_same_v<Element, Fp16>;

  __device__ ChunkScalars& scalars_of(int chunk) const {
    return scratch_.scalars[chunk / kPrepareGroups % 2];
  }

  // Of this group's last chunk, once the state groups are done with it.
  __device__ void recycle_buffers(int chunk, int tokens_left) {
    if (chunk < 0) return;
    shared_.consumed[turn_].wait(chunk / kPrepareGroups);
    transfers_.recycle(chunk, tokens_left);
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

  __device__ void measure_queries(KeysAndQueries<C>& inputs) {
    if (C::kHasQueries && warp_ < C::kQueryBlocks)
      row_factor(scratch_.query_factor) = a_.scale * inverse_length<Element>(inputs.queries, warp_);
  }

  // A key's squared length is on the diagonal of K Kᵀ. In fp16 it was needed before that product.
  __device__ void measure_keys(const ChunkScalars& scalars, const Accumulator& diagonal) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = 16 * warp_ + fragment_row(half);
      const float factor = kIsFp16 ? scratch_.key_factor[row]
                                   : rsqrtf(diagonal_element(diagonal, half) + kNormEpsilon);
      const float with_beta = factor * scalars.beta[row];
      if (!holds_diagonal()) continue;
      if (!kIsFp16) scratch_.key_factor[row] = factor;
      scratch_.key_factor_with_beta[row] = with_beta;
    }
    sync_group(group_);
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

  // Of a row that writes. Going forwards, that has its β.
  __device__ const float* writer_factors(const ChunkScalars& scalars) const {
    return kIsAdjoint ? scratch_.key_factor : factors_with_beta(scalars);
  }
  __device__ const float* factors_with_beta(const ChunkScalars& scalars) const {
    return a_.l2norm ? scratch_.key_factor_with_beta : scalars.beta;
  }

  // Waits for K Kᵀ, and finds A, which is K Kᵀ ⊙ D with β on one side. Returns this warp's diagonal
  // block of it, unmasked. The inverse wants the others transposed, so they come from above that.
  __device__ Accumulator couple_updates(const ChunkScalars& scalars, Accumulator (&products)[4]) {
    const float2 gate = of_my_rows(scalars.row_gate, warp_);
    wgmma_wait();
    fence_registers(products);
    Accumulator diagonal = block_at(products, warp_);
    if (a_.l2norm) measure_keys(scalars, diagonal);

    const float* const of_reader = kIsAdjoint ? factors_with_beta(scalars) : scratch_.key_factor;
    const float* const of_writer = writer_factors(scalars);
    const DecayToLater to_later(scalars.row_gate, of_my_rows(of_writer, warp_), warp_);
    diagonal = decayed(scale_columns(diagonal, ColumnValues(of_writer + 16 * warp_)),
                       of_my_rows(of_reader, warp_), gate, scalars.row_gate + 16 * warp_, 1);
#pragma unroll
    for (int m = 3; m > 0; --m) {
      if (m <= warp_) break;
      scratch_.inverse.set_block(
          m, warp_, to_later(products[m], of_reader + 16 * m, scalars.row_gate + 16 * m));
    }
    return diagonal;
  }

  __device__ void store_solver(int j, const Accumulator& block) {
    Fragment parts[C::kSolverParts];
    split<Element>(block, parts);
#pragma unroll
    for (int part = 0; part < C::kSolverParts; ++part)
      shared_.matrices[turn_].solver[part].store(warp_, j, parts[part]);
  }

  // Computed transposed, because a product has 64 rows, and a chunk may have fewer tokens.
  __device__ void store_scores(const ChunkScalars& scalars,
                               const Accumulator (&scores)[C::kQueryBlocks]) {
    const auto store = [&](int j, const Accumulator& block) {
      Fragment parts[C::kParts];
      split<Element>(block, parts);
#pragma unroll
      for (int part = 0; part < C::kParts; ++part)
        shared_.matrices[turn_].scores[part].store_transposed(j, warp_, parts[part]);
    };
    const float2 writers = of_my_rows(writer_factors(scalars), warp_);
    const DecayToLater to_later(scalars.row_gate, writers, warp_);
    // A constant, where the number of query rows implies it.
    const int updates = C::kQueryBlocks == 2 ? a_.updates : 4 / C::kQueryBlocks;
    // The block with the tokens of this warp's rows.
    const int own = C::kQueryBlocks == 2 ? int{warp_ >= updates} : warp_ / updates;
    const Accumulator unmasked = decayed(
        scale_columns(block_at(scores, own), ColumnValues(scratch_.query_factor + 16 * own)),
        writers, of_my_rows(scalars.row_gate, warp_), scalars.token_gate + 16 * own, -1);
    const int first_row = 16 * (warp_ - own * updates);
    store(own, transformed(unmasked, [&](int row, int token, float x) {
            return first_row + row < (token + 1) * updates ? x : 0.0F;
          }));
#pragma unroll
    for (int j = C::kQueryBlocks - 1; j > 0; --j) {
      if (j <= own) break;
      store(j, to_later(scores[j], scratch_.query_factor + 16 * j, scalars.token_gate + 16 * j));
    }
  }

  __device__ void store_factors(const ChunkScalars& scalars) {
    ChunkFactors& factors = shared_.factors[turn_];
    if (warp_ >= 2) return;
    const int i = threadIdx.x % kChunkRows;
    const float last_gate = scalars.row_gate[kChunkRows - 1];
    const float gate = scalars.row_gate[i];
    const float key_factor = scratch_.key_factor[i];
    const float beta = scalars.beta[i];
    if (C::kHasQueries)
      factors.read[i] = scratch_.query_factor[i] * fast_exp2(scalars.token_gate[i]);
    factors.recall[i] = key_factor * (kIsAdjoint ? -beta : 1) * fast_exp2(gate);
    factors.write[i] = key_factor * (kIsAdjoint ? 1 : beta) * fast_exp2(last_gate - gate);
    if (i == 0) factors.decay = fast_exp2(last_gate);
  }

  const DeltaPrefill& a_;
  SharedMemory<C>& shared_;
  const Work& work_;
  int group_;
  int turn_;
  int warp_;
  PrepareScratch<C>& scratch_;
  Transfers<C> transfers_;
};

}  // namespace assay::gpu::hopper
