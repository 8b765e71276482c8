// Every chunk's gradients, side by side, from what the two sweeps left: the entering state S, the
// gradient dS' of the leaving one, and each update's e and x. With u = β e:
//
//   d_v = β x        d_β = x·e        dM = −strictly lower part of diag(β) X Eᵀ diag(β) ⊙ D
//   dP = scale · dO Eᵀ diag(β) ⊙ D
//   dQᵀ = S dOᵀ diag(read) + Kᵀ dPᵀ
//   dKᵀ = S Xᵀ diag(recall) + dS' Eᵀ diag(write) + Kᵀ (dM + dMᵀ) + Qᵀ dP
//
// Key channels are the rows here, so the states go from global memory straight into registers.
#include "assay/gpu/delta/hopper/choose.cuh"
#include "assay/gpu/delta/hopper/gradient_block.cuh"
#include "assay/gpu/delta/hopper/key_gradients.cuh"
#include "assay/gpu/hopper/launch.cuh"
#include "assay/gpu/hopper/wgmma.cuh"

namespace assay::gpu::hopper {
namespace {

template <Narrow Element, int KeyDim, int QueryRows>
class ChunkGradients {
 public:
  using Memory = GradientMemory<KeyDim, QueryRows>;
  using Slab = ValueSlab<QueryRows>;

  __device__ ChunkGradients(const GradientParameters& parameters, Memory& shared, const Work& work)
      : p_(parameters),
        a_(parameters.arguments),
        shared_(shared),
        slabs_(reinterpret_cast<Slab*>(&shared + 1)),
        work_(work),
        warp_(uniform(threadIdx.x / 32)),
        value_tiles_(a_.value_dim / kTileColumns),
        rows_(work.tokens * a_.updates) {}

  __device__ void run() {
    if (is_leader()) {
      shared_.arrived.init(1);
      fence_async_proxy();
    }
    const int members = a_.value_heads / a_.key_heads;
#pragma unroll 1
    for (int member = 0; member < members; ++member) {
      work_.head = work_.key_head * members + member;
      load(member);
      StateBlocks next = load_states(0, 0);
      differentiate_couplings();
      differentiate_scores();
      fence_async_proxy();
      __syncthreads();
      float across = 0;
#pragma unroll 1
      for (int tile = 0; tile < kKeyTiles; ++tile) differentiate_channels(tile, next, across);
      if (has_gates()) shared_.gate_terms.set_for_all(warp_, across * shared_.factors.decay);
      if (member + 1 < members && is_leader()) prefetch_values(work_.head + 1);
      __syncthreads();
      store(member == 0, member + 1 == members);
    }
  }

 private:
  static constexpr int kKeyTiles = KeyDim / kTileColumns;
  static constexpr int kQueryBlocks = QueryRows / 16;

  // Of Sᵀ and dS'ᵀ: one tile's value channels, and this warp's key channels of one tile.
  struct StateBlocks {
    Fragment state[4];
    Fragment d_state[4];
  };

  __device__ bool is_leader() const { return warp_ == 0 && is_elected(); }
  __device__ bool has_gates() const { return a_.d_g.data != nullptr; }
  __device__ int whole_rows() const { return work_.chunk_tokens * a_.updates; }
  __device__ TileSource by_token(const CUtensorMap& map, int tile, int head) const {
    return {&map, tile * kTileColumns, head, work_.first_token};
  }
  __device__ TileSource by_row(const CUtensorMap& map, int tile, int head) const {
    return {&map, tile * kTileColumns, head, work_.first_token * a_.updates};
  }
  __device__ const Fragment* checkpoint(const void* all) const {
    const int64_t index = int64_t{work_.first_slot} * a_.value_heads + work_.head;
    return static_cast<const Fragment*>(all) + index * a_.value_dim * KeyDim / 8;
  }

  __device__ void prefetch_values(int head) const {
    for (int tile = 0; tile < value_tiles_; ++tile) {
      prefetch_to_l2(by_row(p_.x, tile, head));
      prefetch_to_l2(by_row(p_.e, tile, head));
      prefetch_to_l2(by_token(p_.d_o, tile, head));
    }
  }

  // All that is used once leaves L2 first, so that q, k and their gradients stay for the next head.
  __device__ void start_loads() {
    MBarrier& arrived = shared_.arrived;
    arrived.arrive_expecting((whole_rows() * (kKeyTiles + 2 * value_tiles_) +
                              work_.chunk_tokens * (kKeyTiles + value_tiles_)) *
                             kRowBytes);
    for (int tile = 0; tile < value_tiles_; ++tile) {
      slabs_[tile].x.start_last_load(by_row(p_.x, tile, work_.head), arrived);
      slabs_[tile].e.start_last_load(by_row(p_.e, tile, work_.head), arrived);
      slabs_[tile].d_o.start_last_load(by_token(p_.d_o, tile, work_.head), arrived);
    }
    for (int tile = 0; tile < kKeyTiles; ++tile) {
      shared_.keys[tile].start_load(by_row(p_.k, tile, work_.key_head), arrived);
      shared_.queries[tile].start_load(by_token(p_.q, tile, work_.key_head), arrived);
    }
    for (const void* all : {p_.buffers.states, p_.buffers.d_states})
      prefetch_to_l2(checkpoint(all), 2 * a_.value_dim * KeyDim);
  }

  __device__ void load(int member) {
    if (is_leader()) start_loads();
    RowScalars<Element> scalars(a_, warp_);
    scalars.fetch(scalars.source_in(work_), work_.tokens);
    shared_.gate_terms.clear(warp_);
    scalars.share(shared_.scalars);
    __syncthreads();
    store_factors();
    shared_.arrived.wait(member);
    clear_spare_rows();
    if (a_.l2norm) {
      scale_tile_rows<Element>(shared_.keys, kKeyTiles, warp_,
                               inverse_length<Element>(shared_.keys, warp_));
      if (warp_ < kQueryBlocks) {
        scale_tile_rows<Element>(shared_.queries, kKeyTiles, warp_,
                                 inverse_length<Element>(shared_.queries, warp_));
      }
    }
    fence_async_proxy();
    __syncthreads();
  }

  __device__ void store_factors() {
    const ChunkScalars& scalars = shared_.scalars;
    ChunkFactors& factors = shared_.factors;
    const int i = threadIdx.x % kChunkRows;
    const float last_gate = scalars.row_gate[kChunkRows - 1];
    if (warp_ < 2) {
      factors.read[i] = a_.scale * fast_exp2(scalars.token_gate[i]);
      if (i == 0) factors.decay = fast_exp2(last_gate);
    } else {
      factors.recall[i] = -scalars.beta[i] * fast_exp2(scalars.row_gate[i]);
      factors.write[i] = scalars.beta[i] * fast_exp2(last_gate - scalars.row_gate[i]);
    }
  }

  // They hold another sequence's rows, or nothing that was loaded.
  __device__ void clear_spare_rows() {
    if (rows_ == kChunkRows && work_.tokens == QueryRows) return;
    const int first_row = max(rows_, 16 * warp_);
    const int first_token = max(work_.tokens, 16 * warp_);
    const int end_token = min(16 * warp_ + 16, QueryRows);
    for (int tile = 0; tile < value_tiles_; ++tile) {
      slabs_[tile].x.zero_rows(first_row, 16 * warp_ + 16);
      slabs_[tile].e.zero_rows(first_row, 16 * warp_ + 16);
      slabs_[tile].d_o.zero_rows(first_token, end_token);
    }
    for (int tile = 0; tile < kKeyTiles; ++tile) {
      shared_.keys[tile].zero_rows(first_row, 16 * warp_ + 16);
      shared_.queries[tile].zero_rows(first_token, end_token);
    }
  }

  // Σ left(tile) · right(tile)ᵀ. Accumulators here start as zeros that the first product also
  // drops: with either alone, the compiler runs the products one by one.
  template <int Blocks, class Left, class Right>
  __device__ static void multiply(Accumulator (&sums)[Blocks], int tiles, Left left, Right right) {
#pragma unroll
    for (int j = 0; j < Blocks; ++j) sums[j] = {};
#pragma unroll 1
    for (int tile = 0; tile < tiles; ++tile) {
      wgmma_fence();
#pragma unroll
      for (int j = 0; j < 4; ++j)
        wgmma<Element, Blocks>(sums, left(tile)->columns(j), right(tile)->columns(j), tile + j > 0);
      wgmma_commit();
      wgmma_wait();
      fence_registers(sums);
    }
  }

  // The first row of the token that has this row.
  __device__ int token_start(int row) const {
    return QueryRows == 32 && a_.updates == 3 ? (row * 86 >> 8) * 3
                                              : row & -(kChunkRows / QueryRows);
  }

  __device__ void differentiate_couplings() {
    const ChunkScalars& scalars = shared_.scalars;
    Accumulator d_m[4];
    multiply(
        d_m, value_tiles_, [&](int tile) { return &slabs_[tile].x; },
        [&](int tile) { return &slabs_[tile].e; });
    const float2 beta = of_my_rows(scalars.beta, warp_);
    const float2 gate = of_my_rows(scalars.row_gate, warp_);
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      if (j <= warp_) d_m[j] = store_coupling_block(d_m[j], j, beta, gate);
    }
    if (!has_gates()) return;

    Accumulator couplings[4];
    const auto keys = [&](int tile) { return &shared_.keys[tile]; };
    multiply(couplings, kKeyTiles, keys, keys);
    Accumulator by_reader{};
    ColumnTerms by_writer;
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      if (j > warp_) continue;
      const Accumulator terms =
          transformed(d_m[j] * couplings[j], [&](int row, int column, float x) {
            return QueryRows == 64 || 16 * j + column < token_start(16 * warp_ + row) ? x : 0.0F;
          });
      by_reader = by_reader + terms;
      by_writer.set(j, terms * -1.0F);
    }
    shared_.gate_terms.add_columns(GateTerms::of_row, warp_, by_writer);
    shared_.gate_terms.add_rows(warp_, by_reader);
  }

  // From a block of X Eᵀ to that of dM, which it returns.
  __device__ Accumulator store_coupling_block(Accumulator block, int j, float2 beta, float2 gate) {
    const ChunkScalars& scalars = shared_.scalars;
    if (j == warp_) store_d_beta(block);
    block = decayed(scale_columns(block, ColumnValues(scalars.beta + 16 * j)), {-beta.x, -beta.y},
                    gate, scalars.row_gate + 16 * j, 1);
    if (j == warp_)
      block =
          transformed(block, [](int row, int column, float x) { return row > column ? x : 0.0F; });
    Fragment lower = narrowed<Element>(block);
    if (j == warp_) {
      const Fragment upper = transposed(lower);
#pragma unroll
      for (int i = 0; i < 4; ++i) lower.quarter[i] |= upper.quarter[i];
    } else {
      shared_.d_couplings.store_transposed(j, warp_, lower);
    }
    shared_.d_couplings.store(warp_, j, lower);
    return block;
  }

  __device__ void store_d_beta(const Accumulator& diagonal_block) const {
    if (!holds_diagonal()) return;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int at = 16 * warp_ + fragment_row(half);
      if (at >= rows_) continue;
      store_float(a_.d_beta.data, a_.beta_type,
                  offset(a_.d_beta, work_.first_token * a_.updates + at, work_.head),
                  diagonal_element(diagonal_block, half));
    }
  }

  // Computed transposed, because a product has 64 rows, and a chunk may have fewer tokens.
  __device__ void differentiate_scores() {
    const ChunkScalars& scalars = shared_.scalars;
    Accumulator d_p[kQueryBlocks];
    multiply(
        d_p, value_tiles_, [&](int tile) { return &slabs_[tile].e; },
        [&](int tile) { return &slabs_[tile].d_o; });
    const float2 beta = of_my_rows(scalars.beta, warp_);
    const float2 gate = of_my_rows(scalars.row_gate, warp_);
    const auto up_to = [&](const Accumulator& block, int j, int past) {
      return transformed(block, [&](int row, int token, float x) {
        return 16 * warp_ + row < (16 * j + token + past) * a_.updates ? x : 0.0F;
      });
    };
#pragma unroll
    for (int j = 0; j < kQueryBlocks; ++j) {
      d_p[j] = up_to(decayed(d_p[j], {a_.scale * beta.x, a_.scale * beta.y}, gate,
                             scalars.token_gate + 16 * j, -1),
                     j, 1);
      shared_.d_scores.store_transposed(j, warp_, narrowed<Element>(d_p[j]));
    }
    if (!has_gates()) return;

    Accumulator scores[kQueryBlocks];
    multiply(
        scores, kKeyTiles, [&](int tile) { return &shared_.keys[tile]; },
        [&](int tile) { return &shared_.queries[tile]; });
    Accumulator by_writer{};
    ColumnTerms by_reader;
#pragma unroll
    for (int j = 0; j < kQueryBlocks; ++j) {
      const Accumulator terms = up_to(d_p[j] * scores[j], j, 0);
      by_writer = by_writer - terms;
      by_reader.set(j, terms);
    }
    shared_.gate_terms.add_columns(GateTerms::of_token, warp_, by_reader);
    shared_.gate_terms.add_rows(warp_, by_writer);
  }

  __device__ static Fragment last_load(const Fragment* from) {
    const uint4 x = __ldcs(reinterpret_cast<const uint4*>(from));
    return {{x.x, x.y, x.z, x.w}};
  }

  __device__ StateBlocks load_states(int key_tile, int value_tile) const {
    const int first = (4 * value_tile * (KeyDim / 16) + 4 * key_tile + warp_) * 32 + lane_index();
    StateBlocks blocks;
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      blocks.state[j] = last_load(checkpoint(p_.buffers.states) + first + j * 2 * KeyDim);
      blocks.d_state[j] = last_load(checkpoint(p_.buffers.d_states) + first + j * 2 * KeyDim);
    }
    return blocks;
  }

  // S Xᵀ, dS' Eᵀ and S dOᵀ for one tile of key channels. `across` gets its part of ⟨S, dS'⟩.
  __device__ void multiply_states(int tile, StateBlocks& next, Accumulator (&recalled)[4],
                                  Accumulator (&written)[4], Accumulator (&read)[kQueryBlocks],
                                  float& across) const {
#pragma unroll 1
    for (int value_tile = 0; value_tile < value_tiles_; ++value_tile) {
      StateBlocks now;
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        now.state[j] = transposed(next.state[j]);
        now.d_state[j] = transposed(next.d_state[j]);
        if (!has_gates()) continue;
#pragma unroll
        for (const float2 pair :
             (widened<Element>(now.state[j]) * widened<Element>(now.d_state[j])).quarter)
          across += pair.x + pair.y;
      }
      const bool is_last = value_tile + 1 == value_tiles_;
      if (!is_last || tile + 1 < kKeyTiles)
        next = load_states(is_last ? tile + 1 : tile, is_last ? 0 : value_tile + 1);
      const Slab& slab = slabs_[value_tile];
      fence_registers(now.state);
      fence_registers(now.d_state);
      wgmma_fence();
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        wgmma<Element, 4>(recalled, now.state[j], slab.x.columns(j), value_tile + j > 0);
        wgmma<Element, 4>(written, now.d_state[j], slab.e.columns(j), value_tile + j > 0);
        wgmma<Element, kQueryBlocks>(read, now.state[j], slab.d_o.columns(j), value_tile + j > 0);
      }
      wgmma_commit();
      wgmma_wait();
      fence_registers(recalled);
      fence_registers(written);
      fence_registers(read);
    }
  }

  // Each row times its gradient, both transposed.
  template <int Blocks>
  __device__ void add_gate_terms(GateTerms::Kind kind, const Accumulator (&gradients)[Blocks],
                                 const Fragment (&rows)[Blocks]) {
    ColumnTerms terms;
#pragma unroll
    for (int j = 0; j < Blocks; ++j) terms.set(j, gradients[j] * widened<Element>(rows[j]));
    shared_.gate_terms.add_columns(kind, warp_, terms);
  }

  __device__ void differentiate_channels(int tile, StateBlocks& next, float& across) {
    const ChunkFactors& factors = shared_.factors;
    Accumulator d_k[4] = {};
    Accumulator written[4] = {};
    Accumulator d_q[kQueryBlocks] = {};
    multiply_states(tile, next, d_k, written, d_q, across);
    Fragment keys[4];
    Fragment queries[kQueryBlocks];
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      keys[j] = shared_.keys[tile].load_transposed(j, warp_);
      d_k[j] = scale_columns(d_k[j], ColumnValues(factors.recall + 16 * j));
      written[j] = scale_columns(written[j], ColumnValues(factors.write + 16 * j));
    }
#pragma unroll
    for (int j = 0; j < kQueryBlocks; ++j) {
      queries[j] = shared_.queries[tile].load_transposed(j, warp_);
      d_q[j] = scale_columns(d_q[j], ColumnValues(factors.read + 16 * j));
    }
    if (has_gates()) {
      add_gate_terms(GateTerms::of_row, d_k, keys);
      add_gate_terms(GateTerms::of_row_for_later, written, keys);
      add_gate_terms(GateTerms::of_token, d_q, queries);
    }
#pragma unroll
    for (int j = 0; j < 4; ++j) d_k[j] = d_k[j] + written[j];
    fence_registers(keys);
    fence_registers(queries);
    fence_registers(d_k);
    fence_registers(d_q);
    wgmma_fence();
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      wgmma<Element, 4>(d_k, keys[j], shared_.d_couplings.columns(j));
      wgmma<Element, kQueryBlocks>(d_q, keys[j], shared_.d_scores.columns(j));
      if (j < kQueryBlocks)
        wgmma<Element, 4, Operand::rows>(d_k, queries[j], shared_.d_scores.rows(j));
    }
    wgmma_commit();
    wgmma_wait();
    fence_registers(d_k);
    fence_registers(d_q);
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      shared_.keys[tile].store_transposed(j, warp_, narrowed<Element>(d_k[j]));
      if (j < kQueryBlocks)
        shared_.queries[tile].store_transposed(j, warp_, narrowed<Element>(d_q[j]));
    }
  }

  __device__ KeyRows key_rows(const Strided<const void, 3>& input, const Strided<void, 3>& gradient,
                              int per_token) const {
    const int first = work_.first_token * per_token;
    return {static_cast<const uint16_t*>(input.data) + offset(input, first, work_.key_head),
            static_cast<uint16_t*>(gradient.data) + offset(gradient, first, work_.key_head),
            input.stride[0], gradient.stride[0], work_.tokens * per_token};
  }

  __device__ void store_d_v() {
    for (int tile = 0; tile < value_tiles_; ++tile) {
      scale_tile_rows<Element>(&slabs_[tile].x, 1, warp_,
                               shared_.scalars.beta[16 * warp_ + lane_index() % 16]);
    }
    fence_async_proxy();
    __syncthreads();
    for (int tile = 0; tile < value_tiles_; ++tile) {
      const TileSource to = by_row(p_.x, tile, work_.head);
      // TMA moves a whole chunk's rows, and so would run on into the next sequence.
      if (rows_ < whole_rows()) {
        copy_rows(slabs_[tile].x, rows_, to, a_.d_v);
      } else if (is_leader()) {
        slabs_[tile].x.start_last_store(to);
      }
    }
  }

  // The epilogue. The sums' loads are under way while d_v is stored.
  __device__ void store(bool is_first, bool is_last) {
    using QueryGradient = KeyGradient<Element, QueryRows, kKeyTiles>;
    const bool undoes_norm = is_last && a_.l2norm;
    const KeyRows queries = key_rows(a_.q, a_.d_q, 1);
    KeyGradient<Element, kChunkRows, kKeyTiles> d_k(key_rows(a_.k, a_.d_k, a_.updates), is_first,
                                                    undoes_norm);
    if constexpr (KeyDim <= 128) {
      QueryGradient d_q(queries, is_first, undoes_norm);
      store_d_v();
      d_k.add_and_store(shared_.keys);
      d_q.add_and_store(shared_.queries);
    } else {  // The registers do not hold both.
      store_d_v();
      d_k.add_and_store(shared_.keys);
      QueryGradient(queries, is_first, undoes_norm).add_and_store(shared_.queries);
    }
    if (warp_ == 1 && has_gates()) {
      shared_.gate_terms.finish(work_.tokens, a_.updates, [&](int token, float d_g) {
        a_.d_g.data[offset(a_.d_g, work_.first_token + token, work_.head)] = d_g;
      });
    }
    if (is_leader()) wait_for_stores();
    if (!is_last) __syncthreads();
  }

  const GradientParameters& p_;
  const DeltaBackward& a_;
  Memory& shared_;
  Slab* slabs_;
  Work work_;
  int warp_;
  int value_tiles_;
  int rows_;
};

template <Narrow Element, int KeyDim, int QueryRows>
__global__ void __launch_bounds__(kGroupThreads)
    delta_gradients(const __grid_constant__ GradientParameters parameters) {
  using Gradients = ChunkGradients<Element, KeyDim, QueryRows>;
  const Work work = chunk_of_block(parameters.arguments);
  if (work.chunks > 0)
    Gradients(parameters, dynamic_shared_memory<typename Gradients::Memory>(), work).run();
}

}  // namespace

cudaError_t launch_gradients(const DeltaBackward& a, const BackwardBuffers& buffers,
                             cudaStream_t stream) {
  return with_sizes<true>(a, [&](auto element, auto key_dim, auto query_rows) {
    const auto kernel = delta_gradients<decltype(element), key_dim.value, query_rows.value>;
    const auto bytes_for = [&](int value_dim) {
      return sizeof(GradientMemory<key_dim.value, query_rows.value>) +
             value_dim / kTileColumns * sizeof(ValueSlab<query_rows.value>);
    };
    GradientParameters p{};
    p.arguments = a;
    p.buffers = buffers;
    const int tokens = kChunkRows / a.updates;
    MapMaker maps(kernel, bytes_for(kLargestHead));
    maps.make(like_q(a, a.q), tokens, p.q);
    maps.make(like_k(a, a.k), tokens * a.updates, p.k);
    maps.make(like_v(a, buffers.e), tokens * a.updates, p.e);
    maps.make(like_v(a, buffers.x), tokens * a.updates, p.x);
    maps.make(like_o(a, a.d_o), tokens, p.d_o);
    if (maps.error() != cudaSuccess) return maps.error();
    const auto blocks =
        static_cast<unsigned>(first_chunk_slot(a.sequences, a.tokens, a.updates) * a.key_heads);
    kernel<<<blocks, kGroupThreads, bytes_for(a.value_dim), stream>>>(p);
    return cudaGetLastError();
  });
}

}  // namespace assay::gpu::hopper
