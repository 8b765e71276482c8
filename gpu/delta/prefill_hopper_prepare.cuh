// The part of a chunk that does not depend on the state: T, the scores, and the factors.
#pragma once

#include "assay/gpu/delta/prefill_hopper_block.cuh"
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
        turn_(group - kStateGroups),
        warp_(warp),
        scratch_(shared.scratch[turn_]) {}

  __device__ void run() {
    if (is_leader()) {
      load_inputs(turn_);
      load_inputs(turn_ + kPrepareGroups);
    }
    for (auto& part : shared_.matrices[turn_].solver) part.zero_rows(16 * warp_, 16 * warp_ + 16);
    uint2 scalars = fetch_scalars(turn_);

    const int chunks = uniform(work_.chunks);
    for (int chunk = turn_; chunk < chunks; chunk += kPrepareGroups) {
      KeysAndQueries<C>& inputs = shared_.inputs[chunk % kStages];
      share_scalars(scalars);
      scalars = fetch_scalars(chunk + kPrepareGroups);
      shared_.inputs_arrived[chunk % kStages].wait(chunk / kStages);
      measure_rows(inputs, uniform(work_.tokens_left(chunk)) * a_.updates);
      sync_group(group_);

      Sums solver[4];
      couple_updates(inputs, solver);
      scratch_.inverse.invert(solver, group_, warp_);

      if (chunk >= kPrepareGroups) {
        shared_.consumed[turn_].wait(chunk / kPrepareGroups - 1);
        if (is_leader()) load_inputs(chunk + kPrepareGroups);
      }
      store_solver(solver);
      store_scores(inputs);
      store_factors();
      publish_shared_writes();
      sync_group(group_);
      if (is_leader()) shared_.prepared[turn_].arrive();
    }
  }

 private:
  static constexpr int kStages = SharedMemory<C>::kStages;
  // The first warps have the fewest blocks of a lower triangle, so they get the odd jobs.
  static constexpr int kGateWarp = 0;
  static constexpr int kBetaWarp = 1;

  __device__ bool is_leader() const { return warp_ == 0 && is_elected(); }

  __device__ void load_inputs(int chunk) {
    if (chunk >= work_.chunks) return;
    const auto source = [&](const CUtensorMap& map, int tile, int of_chunk, int per_token) {
      return TileSource{&map, tile * kTileColumns, work_.key_head,
                        work_.token_of(of_chunk) * per_token};
    };
    KeysAndQueries<C>& inputs = shared_.inputs[chunk % kStages];
    PhaseBarrier& arrived = shared_.inputs_arrived[chunk % kStages];
    arrived.arrive_expecting(sizeof(inputs));
#pragma unroll
    for (int tile = 0; tile < C::kKeyTiles; ++tile) {
      inputs.keys[tile].start_load(source(parameters_.k, tile, chunk, a_.updates), arrived);
      inputs.queries[tile].start_load(source(parameters_.q, tile, chunk, 1), arrived);
    }
    if (chunk + kPrepareGroups >= work_.chunks) return;
#pragma unroll
    for (int tile = 0; tile < C::kKeyTiles; ++tile) {
      prefetch_to_l2(source(parameters_.k, tile, chunk + kPrepareGroups, a_.updates));
      prefetch_to_l2(source(parameters_.q, tile, chunk + kPrepareGroups, 1));
    }
  }

  // The bits of the gates of two tokens, or of β of two rows. Nothing is computed from them here,
  // so the loads have a whole chunk to arrive. Zero bits make a row past the end do nothing.
  __device__ uint2 fetch_scalars(int chunk) const {
    const int tokens = min(work_.tokens_left(chunk), work_.chunk_tokens);
    const int64_t first = work_.token_of(chunk);
    const auto fetch = [&](int index) -> uint32_t {
      if (warp_ == kGateWarp && a_.g.data != nullptr && index < tokens) {
        return __float_as_uint(a_.g.data[offset(a_.g, first + index, work_.head)]);
      }
      if (warp_ != kBetaWarp || index >= tokens * a_.updates) return 0;
      const int64_t at = offset(a_.beta, first * a_.updates + index, work_.head);
      return a_.beta_type == FloatType::fp32 ? static_cast<const uint32_t*>(a_.beta.data)[at]
                                             : static_cast<const uint16_t*>(a_.beta.data)[at];
    };
    return {fetch(2 * lane_index()), fetch(2 * lane_index() + 1)};
  }

  __device__ void share_scalars(uint2 bits) {
    const int lane = lane_index();
    float2 pair{__uint_as_float(bits.x), __uint_as_float(bits.y)};
    if (warp_ == kBetaWarp) {
      if (a_.beta_type != FloatType::fp32) pair = unpack<Element>(bits.x | bits.y << 16);
      reinterpret_cast<float2*>(scratch_.beta)[lane] = pair;
    }
    if (warp_ != kGateWarp) return;
    constexpr float kLog2E = 1.4426950408889634F;
    pair = {clamp_gate(pair.x) * kLog2E, clamp_gate(pair.y) * kLog2E};
    float sum = pair.x + pair.y;
#pragma unroll
    for (int step = 1; step < 32; step *= 2) {
      const float earlier = __shfl_up_sync(kWholeWarp, sum, step);
      if (lane >= step) sum += earlier;
    }
    // Not sum − pair.y: the rounding of a later gate must not reach an earlier token.
    const float before = __shfl_up_sync(kWholeWarp, sum, 1);
    reinterpret_cast<float2*>(scratch_.token_gate)[lane] = {(lane > 0 ? before : 0) + pair.x, sum};
    __syncwarp();
    scratch_.row_gate[lane] = scratch_.token_gate[lane / a_.updates];
    scratch_.row_gate[lane + 32] = scratch_.token_gate[(lane + 32) / a_.updates];
  }

  // What normalises each of this warp's 16 rows, in lanes 0 to 15 and again in the rest.
  template <int Rows>
  __device__ float inverse_length(const SwizzledTile<Rows> (&tiles)[C::kKeyTiles]) const {
    Sums squares{};
#pragma unroll
    for (int block = 0; block < C::kKeyBlocks; ++block) {
      const Fragment rows = tiles[block / 4].load(warp_, block % 4);
      squares = multiply_add<Element>(rows, rows, squares);
    }
    const bool odd_row = fragment_row(0) % 2 == 1;
    const int row = lane_index() % 8;
    const int holder = 4 * row + row / 2;
    const float top =
        __shfl_sync(kWholeWarp, odd_row ? squares.quarter[0].y : squares.quarter[0].x, holder);
    const float bottom =
        __shfl_sync(kWholeWarp, odd_row ? squares.quarter[3].y : squares.quarter[3].x, holder);
    return rsqrtf((lane_index() % 16 < 8 ? top : bottom) + kNormEpsilon);
  }

  // A key's factor multiplies operands, which fp16 holds only in a narrow range. So a key far from
  // unit length is scaled in place by a power of two. Returns what is left of the factor.
  __device__ float tame_keys(KeysAndQueries<C>& inputs, float factor) const {
    const bool is_wild = factor > 16 || factor < 1.0F / 16;
    if (!__any_sync(kWholeWarp, is_wild)) return factor;
    const float power = is_wild ? __uint_as_float(__float_as_uint(factor) & 0x7f800000) : 1;
    const float top = __shfl_sync(kWholeWarp, power, fragment_row(0));
    const float bottom = __shfl_sync(kWholeWarp, power, fragment_row(1));
#pragma unroll 1
    for (int block = 0; block < C::kKeyBlocks; ++block) {
      auto& tile = inputs.keys[block / 4];
      const Sums scaled =
          transformed(widened<Element>(tile.load(warp_, block % 4)),
                      [&](int row, int, float x) { return x * (row < 8 ? top : bottom); });
      tile.store(warp_, block % 4, narrowed<Element>(scaled));
    }
    publish_shared_writes();
    return factor / power;
  }

  __device__ void measure_rows(KeysAndQueries<C>& inputs, int rows_left) {
    if (rows_left < kChunkRows) {
      // These rows are another sequence's. They may hold NaN, which a factor of 0 would not hide.
      for (auto& tile : inputs.keys) tile.zero_rows(max(rows_left, 16 * warp_), 16 * warp_ + 16);
      publish_shared_writes();
    }
    float key_factor = 1;
    float query_factor = 1;
    if (a_.l2norm) {
      key_factor = inverse_length(inputs.keys);
      if (warp_ < C::kQueryBlocks) query_factor = inverse_length(inputs.queries);
      if constexpr (std::is_same_v<Element, Fp16>) key_factor = tame_keys(inputs, key_factor);
    }
    float* const factors = lane_index() < 16 ? scratch_.key_factor : scratch_.query_factor;
    factors[16 * warp_ + lane_index() % 16] =
        lane_index() < 16 ? key_factor : a_.scale * query_factor;
  }

  // K Xᵀ
  template <int Rows>
  __device__ void keys_times(const KeysAndQueries<C>& inputs,
                             const SwizzledTile<Rows> (&tiles)[C::kKeyTiles],
                             Sums (&products)[Rows / 16]) const {
    begin_products();
#pragma unroll
    for (int j = 0; j < C::kKeyBlocks; ++j) {
      start_product<Element, Rows / 16>(products, inputs.keys[j / 4].columns(j % 4),
                                        tiles[j / 4].columns(j % 4), j > 0);
    }
    commit_products();
    wait_for_products();
    settle(products);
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

  // A = diag(β) (K Kᵀ ⊙ D). Above the diagonal it is left unmasked, since the inverse ignores that.
  __device__ void couple_updates(const KeysAndQueries<C>& inputs, Sums (&a)[4]) const {
    keys_times(inputs, inputs.keys, a);
    const float2 beta = of_my_rows(scratch_.beta);
    const float2 key_factor = of_my_rows(scratch_.key_factor);
    const float2 gate = of_my_rows(scratch_.row_gate);
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      if (j > warp_) continue;
      a[j] = decayed(a[j], {beta.x * key_factor.x, beta.y * key_factor.y}, gate,
                     scratch_.key_factor + 16 * j, scratch_.row_gate + 16 * j, 1);
    }
  }

  __device__ void store_solver(const Sums (&t)[4]) {
    auto& parts = shared_.matrices[turn_].solver;
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      if (j > warp_) continue;
      const Sums exact = scale_columns(t[j], ColumnValues(scratch_.beta + 16 * j));
      const Fragment high = narrowed<Element>(exact);
      parts[0].store(warp_, j, high);
      if constexpr (C::kSolverParts == 2) {
        parts[1].store(warp_, j, narrowed<Element>(exact - widened<Element>(high)));
      }
    }
  }

  // Computed transposed, because a product has 64 rows, and a chunk may have fewer tokens.
  __device__ void store_scores(const KeysAndQueries<C>& inputs) {
    Sums scores[C::kQueryBlocks];
    keys_times(inputs, inputs.queries, scores);
    const float2 key_factor = of_my_rows(scratch_.key_factor);
    const float2 gate = of_my_rows(scratch_.row_gate);
#pragma unroll
    for (int j = 0; j < C::kQueryBlocks; ++j) {
      Fragment block{};
      if (16 * warp_ < 16 * (j + 1) * a_.updates) {
        const Sums all = decayed(scores[j], key_factor, gate, scratch_.query_factor + 16 * j,
                                 scratch_.token_gate + 16 * j, -1);
        block = narrowed<Element>(transformed(all, [&](int row, int token, float x) {
          return 16 * warp_ + row < (16 * j + token + 1) * a_.updates ? x : 0.0F;
        }));
      }
      shared_.matrices[turn_].scores.store_transposed(j, warp_, block);
    }
  }

  __device__ void store_factors() {
    ChunkFactors& factors = shared_.factors[turn_];
    const int i = threadIdx.x % kChunkRows;
    const float last_gate = scratch_.row_gate[kChunkRows - 1];
    if (warp_ < 2) {
      factors.read[i] = scratch_.query_factor[i] * fast_exp2(scratch_.token_gate[i]);
      if (i == 0) factors.decay = fast_exp2(last_gate);
    } else {
      factors.recall[i] = scratch_.key_factor[i] * fast_exp2(scratch_.row_gate[i]);
      factors.write[i] = scratch_.key_factor[i] * fast_exp2(last_gate - scratch_.row_gate[i]);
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
