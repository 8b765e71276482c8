// The part of a chunk that depends on the state.
//
// Everything here is transposed, with value channels for rows. The state and each intermediate then
// stay in registers, as the left operand of the next product:
//
//   Rᵀ = Vᵀ − Sᵀ Kᵀ diag(recall)       Uᵀ = Rᵀ solverᵀ
//   Oᵀ = Sᵀ Qᵀ diag(read) + Uᵀ scoresᵀ     Sᵀ ← decay · Sᵀ + Uᵀ diag(write) K
#pragma once

#include "assay/gpu/delta/prefill_hopper_block.cuh"
#include "assay/gpu/hopper/wgmma.cuh"

namespace assay::gpu::hopper {

template <class C>
class StateGroup {
 public:
  using Element = typename C::Element;

  __device__ StateGroup(const Parameters& parameters, SharedMemory<C>& shared, int group, int warp)
      : parameters_(parameters),
        a_(parameters.arguments),
        shared_(shared),
        work_(shared.work),
        group_(group),
        warp_(warp) {}

  __device__ void run() {
    if (has_values() && is_leader()) load_values(0);
    load_state();
    const int chunks = uniform(work_.chunks);
    for (int chunk = 0; chunk < chunks; ++chunk) advance(chunk);
    store_state();
    if (is_leader()) wait_for_stores();
  }

 private:
  using ValueTile = SwizzledTile<kChunkRows>;
  using Outputs = Sums[C::kQueryBlocks];
  // The state is narrowed to an operand so many blocks at a time.
  static constexpr int kNarrowBlocks = C::kKeyBlocks == 16 ? 4 : C::kKeyBlocks;
  // Whether the registers hold the state, its narrow copy, and two products of it at once.
  static constexpr bool kRecallsTogether = C::kKeyTiles != 2 || C::kQueryBlocks < 4;

  __device__ bool is_leader() const { return warp_ == 0 && is_elected(); }
  __device__ int first_channel() const { return work_.first_column + group_ * kTileColumns; }
  __device__ bool has_values() const { return C::kHasOutputs || !work_.finds_matrix; }

  __device__ void advance(int chunk) {
    const KeysAndQueries<C>& inputs = shared_.inputs[chunk % C::kStages];
    const PreparedMatrices<C>& matrices = shared_.matrices[chunk % kPrepareGroups];
    const ChunkFactors& factors = shared_.factors[chunk % kPrepareGroups];
    Outputs outputs;
    Fragment missing[4];
    recall(chunk, inputs, factors, missing, outputs);

    Sums corrections[4];
    begin_products();
    start_solve(missing, matrices, corrections);
    if constexpr (C::kHasOutputs) {
#pragma unroll
      for (int j = 0; j < C::kQueryBlocks; ++j)
        outputs[j] = scale_columns(outputs[j], ColumnValues(factors.read + 16 * j));
    }
    wait_for_products();
    settle(corrections);

    Fragment to_read[4];
    Fragment to_write[4];
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      to_read[j] = narrowed<Element>(corrections[j]);
      to_write[j] =
          narrowed<Element>(scale_columns(corrections[j], ColumnValues(factors.write + 16 * j)));
    }
    settle(state_);
    settle(to_write);
    if constexpr (C::kHasOutputs) {
      settle(outputs);
      settle(to_read);
      begin_products();
      start_read(to_read, matrices, outputs);
      start_write(to_write, inputs);
      wait_for_products<1>();
      settle(outputs);
      store_outputs(chunk, outputs, shared_.values[group_][chunk % 2]);
    } else {
      begin_products();
      start_write(to_write, inputs);
      sync_group(group_);  // The next load overwrites values that every warp has read by now.
    }
    wait_for_products();
    settle(state_);
    shared_.consumed[chunk % kPrepareGroups].arrive();
  }

  // Finds R, and what the state recalls for each query. Then decays the state.
  __device__ void recall(int chunk, const KeysAndQueries<C>& inputs, const ChunkFactors& factors,
                         Fragment (&missing)[4], Outputs& outputs) {
    Fragment state[kNarrowBlocks];
    Sums recalled[4];
#pragma unroll
    for (int first = 0; first < C::kKeyBlocks; first += kNarrowBlocks) {
      if (first > 0) wait_for_products();
#pragma unroll
      for (int j = 0; j < kNarrowBlocks; ++j) state[j] = narrowed<Element>(state_[first + j]);
      if (first == 0) shared_.prepared[chunk % kPrepareGroups].wait(chunk / kPrepareGroups);
      settle(state);
      begin_products();
      start_recall(state, inputs.keys + first / 4, recalled, first > 0);
      if constexpr (C::kHasOutputs && kRecallsTogether)
        start_recall(state, inputs.queries + first / 4, outputs, first > 0);
    }
    decay_and_load(chunk, factors);
    ValueTile& values = wait_for_values(chunk);
    wait_for_products();
    settle(recalled);
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      missing[j] =
          narrowed<Element>(widened<Element>(values.load_transposed(j, warp_)) -
                            scale_columns(recalled[j], ColumnValues(factors.recall + 16 * j)));
    }
    settle(missing);
    if constexpr (!kRecallsTogether) {
      // The compiler cannot see that the flag is false, so it must use the same registers again.
#pragma unroll
      for (int j = 0; j < 4; ++j) outputs[j] = recalled[j];
      begin_products();
      start_recall(state, inputs.queries, outputs, a_.updates == 0);
      wait_for_products();
    }
    if constexpr (C::kHasOutputs) settle(outputs);
  }

  // Odd jobs for while a product is under way.
  __device__ void decay_and_load(int chunk, const ChunkFactors& factors) {
    if (has_values() && is_leader()) load_values(chunk + 1);
    const float decay = factors.decay;
#pragma unroll
    for (Sums& block : state_) block = block * decay;
  }

  template <int Rows>
  __device__ void start_recall(const Fragment (&state)[kNarrowBlocks],
                               const SwizzledTile<Rows>* tiles, Sums* recalled,
                               bool accumulate) const {
#pragma unroll
    for (int j = 0; j < kNarrowBlocks; ++j) {
      start_product<Element, Rows / 16>(recalled, state[j], tiles[j / 4].columns(j % 4),
                                        accumulate || j > 0);
    }
    commit_products();
  }

  __device__ void start_solve(const Fragment (&missing)[4], const PreparedMatrices<C>& matrices,
                              Sums (&corrections)[4]) const {
#pragma unroll
    for (int j = 0; j < 4 * C::kSolverParts; ++j) {
      start_product<Element, 4>(corrections, missing[j % 4], matrices.solver[j / 4].columns(j % 4),
                                j > 0);
    }
    commit_products();
  }

  __device__ void start_read(const Fragment (&corrections)[4], const PreparedMatrices<C>& matrices,
                             Outputs& outputs) const {
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      start_product<Element, C::kQueryBlocks>(outputs, corrections[j], matrices.scores.columns(j));
    }
    commit_products();
  }

  __device__ void start_write(const Fragment (&corrections)[4], const KeysAndQueries<C>& inputs) {
#pragma unroll
    for (int tile = 0; tile < C::kKeyTiles; ++tile) {
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        start_product<Element, 4, Operand::rows>(state_ + 4 * tile, corrections[j],
                                                 inputs.keys[tile].rows(j));
      }
    }
    commit_products();
  }

  __device__ void load_values(int chunk) {
    if (chunk >= work_.chunks) return;
    const auto source = [&](int of_chunk) {
      return TileSource{&parameters_.v, first_channel(), work_.head,
                        work_.token_of(of_chunk) * a_.updates};
    };
    wait_for_stores();  // The tile held the outputs of two chunks before.
    PhaseBarrier& arrived = shared_.values_arrived[group_][chunk % 2];
    arrived.arrive_expecting(ValueTile::kBytes);
    shared_.values[group_][chunk % 2].start_load(source(chunk), arrived);
    if (chunk + 1 < work_.chunks) prefetch_to_l2(source(chunk + 1));
  }

  // A warp touches only its own 16 channels of the tile.
  __device__ ValueTile& wait_for_values(int chunk) {
    ValueTile& values = shared_.values[group_][chunk % 2];
    if (has_values()) shared_.values_arrived[group_][chunk % 2].wait(chunk / 2);
    const int rows_left = work_.tokens_left(chunk) * a_.updates;
    if (rows_left < kChunkRows) values.template zero_rows<2>(rows_left, kChunkRows, 2 * warp_);
    return values;
  }

  __device__ void store_outputs(int chunk, const Sums (&outputs)[C::kQueryBlocks],
                                ValueTile& tile) {
#pragma unroll
    for (int j = 0; j < C::kQueryBlocks; ++j)
      tile.store_transposed(j, warp_, narrowed<Element>(outputs[j]));
    publish_shared_writes();
    sync_group(group_);
    const int tokens = work_.tokens_left(chunk);
    if (tokens >= work_.chunk_tokens) {
      if (is_leader())
        tile.start_store({&parameters_.o, first_channel(), work_.head, work_.token_of(chunk)});
      return;
    }
    // The copy engine would run on into the next sequence.
    const int piece = threadIdx.x % kPiecesPerRow;
#pragma unroll 1
    for (int row = threadIdx.x % kGroupThreads / kPiecesPerRow; row < tokens;
         row += kGroupThreads / kPiecesPerRow) {
      const int64_t at =
          offset(a_.o, work_.token_of(chunk) + row, work_.head, first_channel() + 8 * piece);
      *reinterpret_cast<uint4*>(static_cast<Element*>(a_.o.data) + at) = tile.piece(row, piece);
    }
  }

  // visit(element in registers, its row and column in the state, less this lane's first)
  template <class Visit>
  __device__ void for_each_element(Visit visit) {
#pragma unroll
    for (int j = 0; j < C::kKeyBlocks; ++j) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        visit(state_[j].quarter[i].x, 16 * j + i / 2 * 8, i % 2 * 8);
        visit(state_[j].quarter[i].y, 16 * j + i / 2 * 8 + 1, i % 2 * 8);
      }
    }
  }

  __device__ int first_column() const { return first_channel() + 16 * warp_ + fragment_row(0); }

  // From this lane's first element on.
  template <class Float>
  __device__ Strided<Float, 2> mine(Strided<Float, 2> matrix) const {
    matrix.data += offset(matrix, fragment_column(0), first_column());
    return matrix;
  }

  __device__ void load_state() {
    if (!has_values()) {
      for (ValueTile& tile : shared_.values[group_])
        tile.template zero_rows<2>(0, kChunkRows, 2 * warp_);
      const int diagonal = first_column() - fragment_column(0);
      for_each_element(
          [&](float& x, int row, int column) { x = row - column == diagonal ? 1 : 0; });
    } else if (work_.state_before.data != nullptr) {
      const auto stored = mine(work_.state_before);
      for_each_element(
          [&](float& x, int row, int column) { x = stored.data[offset(stored, row, column)]; });
    }
  }

  __device__ void store_state() {
    if (work_.state_after.data == nullptr) return;
    const auto stored = mine(work_.state_after);
    for_each_element(
        [&](float x, int row, int column) { stored.data[offset(stored, row, column)] = x; });
  }

  const Parameters& parameters_;
  const DeltaPrefill& a_;
  SharedMemory<C>& shared_;
  const Work& work_;
  int group_;
  int warp_;
  Sums state_[C::kKeyBlocks] = {};
};

}  // namespace assay::gpu::hopper
