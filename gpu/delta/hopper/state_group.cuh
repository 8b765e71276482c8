// What a group that carries 64 columns of a state does in any pass.
//
// Everything here is transposed, with value channels for rows. The state and each intermediate then
// stay in registers, as the left operand of the next product.
#pragma once

#include "assay/gpu/delta/hopper/rows.cuh"
#include "assay/gpu/hopper/wgmma.cuh"

namespace assay::gpu::hopper {

// A left operand of so many blocks, each a sum of `Parts` 16-bit numbers.
template <Narrow Element, int Parts, int Blocks>
struct LeftOperand {
  __device__ void set(int block, const Accumulator& sums) { split<Element>(sums, blocks[block]); }
  __device__ void fence_registers() {
#pragma unroll
    for (auto& parts : blocks) hopper::fence_registers(parts);
  }

  Fragment blocks[Blocks][Parts];
};

template <class C>
class StateGroup {
 public:
  using Element = typename C::Element;
  using ValueTile = SwizzledTile<kChunkRows>;
  template <int Blocks>
  using Left = LeftOperand<Element, C::kParts, Blocks>;
  // The state is narrowed to an operand so many blocks at a time.
  static constexpr int kNarrowBlocks = C::kKeyBlocks == 16 ? 4 : C::kKeyBlocks;

  __device__ StateGroup(const Parameters& parameters, SharedMemory<C>& shared, int group, int warp)
      : parameters_(parameters),
        a_(parameters.arguments),
        shared_(shared),
        work_(shared.work),
        group_(group),
        warp_(warp) {}

  // advance(chunk) must leave products under way that move the state past the chunk.
  // Each of `between` is then called with the state, the number of chunks done, and the Work.
  template <class Advance, class... Between>
  __device__ void run(Advance advance, const Between&... between) {
    load_state();
    const int chunks = uniform(work_.chunks);
    const int step = uniform(work_.step);
    tokens_left_ = uniform(work_.tokens);
    for (int chunk = 0; chunk < chunks; ++chunk, tokens_left_ -= step) {
      advance(chunk);
      wgmma_wait();
      fence_registers(state);
      shared_.consumed[chunk % kPrepareGroups].arrive();
      (between(state, chunk + 1, work_), ...);
    }
    store_state();
  }

  // Makes the state an operand, a part at a time, and has start(first block) use each part.
  // Then decays the state, and returns the chunk's values. A warp touches only its own 16 channels.
  template <class Start>
  __device__ ValueTile& begin_chunk(int chunk, Left<kNarrowBlocks>& narrow, Start start) {
    float decay;
#pragma unroll
    for (int first = 0; first < C::kKeyBlocks; first += kNarrowBlocks) {
      if (first > 0) wgmma_wait();
#pragma unroll
      for (int j = 0; j < kNarrowBlocks; ++j) narrow.set(j, state[first + j]);
      if constexpr (kKeepsCheckpoints) keep_checkpoint(chunk, first, narrow);
      if (first == 0) shared_.prepared[chunk % kPrepareGroups].wait(chunk / kPrepareGroups);
      decay = shared_.factors[chunk % kPrepareGroups].decay;
      narrow.fence_registers();
      wgmma_fence();
      start(first);
    }
#pragma unroll
    for (Accumulator& block : state) block = block * decay;
    return wait_for_values(chunk);
  }

  // Sᵀ Xᵀ, for keys or queries X.
  template <int Rows>
  __device__ static void start_recall(const Left<kNarrowBlocks>& narrow,
                                      const SwizzledTile<Rows>* tiles, Accumulator* recalled,
                                      bool accumulate) {
#pragma unroll
    for (int part = C::kParts - 1; part >= 0; --part) {
#pragma unroll
      for (int j = 0; j < kNarrowBlocks; ++j) {
        wgmma<Element, Rows / 16>(recalled, narrow.blocks[j][part], tiles[j / 4].columns(j % 4),
                                  accumulate || j > 0 || part < C::kParts - 1);
      }
    }
    wgmma_commit();
  }

  // left · Mᵀ, or left · M, for a prepared matrix M in parts.
  template <Operand B, int Blocks, int Rows, int Parts>
  __device__ static void start_times(const Left<Blocks>& left,
                                     const SwizzledTile<Rows> (&matrix)[Parts], Accumulator* sums,
                                     bool accumulate) {
    constexpr int kResultBlocks = B == Operand::rows ? 4 : Rows / 16;
#pragma unroll
    for (int term = 0; term < C::kParts + Parts - 1; ++term) {
#pragma unroll
      for (int j = 0; j < Blocks; ++j) {
        const SwizzledTile<Rows>& tile = matrix[term == 1 ? 1 : 0];
        wgmma<Element, kResultBlocks, B>(sums, left.blocks[j][term / 2],
                                         B == Operand::rows ? tile.rows(j) : tile.columns(j),
                                         accumulate || term > 0 || j > 0);
      }
    }
    wgmma_commit();
  }

  // Sᵀ += left · X, for keys or queries X.
  template <int Rows>
  __device__ void start_write(const Left<Rows / 16>& left,
                              const SwizzledTile<Rows> (&tiles)[C::kKeyTiles]) {
#pragma unroll
    for (int tile = 0; tile < C::kKeyTiles; ++tile) {
#pragma unroll
      for (int j = 0; j < Rows / 16 * C::kParts; ++j) {
        wgmma<Element, 4, Operand::rows>(state + 4 * tile,
                                         left.blocks[j / C::kParts][j % C::kParts],
                                         tiles[tile].rows(j / C::kParts));
      }
    }
    wgmma_commit();
  }

  // In the tile of the chunk's values, from where they go to the pass's `o`.
  template <int Blocks>
  __device__ void leave_results(int chunk, const Accumulator (&results)[Blocks]) {
    ValueTile& tile = shared_.values[group_][chunk % 2];
#pragma unroll
    for (int j = 0; j < Blocks; ++j) tile.store_transposed(j, warp_, narrowed<Element>(results[j]));
  }

  Accumulator state[C::kKeyBlocks] = {};

 private:
  static constexpr bool kKeepsCheckpoints =
      C::kPass == Pass::checkpoints || C::kPass == Pass::adjoint;

  __device__ int first_channel() const { return work_.first_column + group_ * kTileColumns; }
  __device__ bool has_values() const {
    return C::kPass != Pass::links || work_.has_matrix == nullptr;
  }

  __device__ void keep_checkpoint(int chunk, int first, const Left<kNarrowBlocks>& narrow) const {
    if (finds_links<C::kPass>(parameters_)) return;
    const int64_t slot = work_.first_slot + (C::kPass == Pass::adjoint ? -chunk : chunk);
    const int64_t block_row =
        ((slot * a_.value_heads + work_.head) * a_.value_dim + first_channel()) / 16 + warp_;
    Fragment* const to =
        parameters_.checkpoints + (block_row * C::kKeyBlocks + first) * 32 + lane_index();
#pragma unroll
    for (int j = 0; j < kNarrowBlocks; ++j) to[32 * j] = narrow.blocks[j][0];
  }

  __device__ ValueTile& wait_for_values(int chunk) {
    ValueTile& values = shared_.values[group_][chunk % 2];
    if (has_values()) shared_.values_arrived[group_][chunk % 2].wait(chunk / 2);
    // Only a chunk of three updates a token has fewer tokens than query rows.
    const int rows = !C::kValuesByToken                       ? tokens_left_ * a_.updates
                     : C::kQueryRows == 32 && a_.updates == 3 ? min(tokens_left_, kChunkRows / 3)
                                                              : tokens_left_;
    if (rows < C::kValueRows) values.template zero_rows<2>(rows, C::kValueRows, 2 * warp_);
    return values;
  }

  // visit(element in registers, its row and column in the state, less this lane's first)
  template <class Visit>
  __device__ void for_each_element(Visit visit) {
#pragma unroll
    for (int j = 0; j < C::kKeyBlocks; ++j) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        visit(state[j].quarter[i].x, 16 * j + i / 2 * 8, i % 2 * 8);
        visit(state[j].quarter[i].y, 16 * j + i / 2 * 8 + 1, i % 2 * 8);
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
  int tokens_left_;  // From the start of the chunk.
};

}  // namespace assay::gpu::hopper
