// One decode step on packed states. A block of four warps takes one value head of one sequence:
//
//   1. Side by side, one warp finds the head in the pool, and the others read the token.
//   2. All recall k and q from the state, and two of them from the buffered updates as well.
//   3. One adds those up, finds u and the output, and appends k and u to the buffer.
//   4. Once in a period it does not, and the block folds everything into the state.
//
// The work is mostly addresses and latency, so no warp does what another has done.
#pragma once

#include <algorithm>

#include "assay/gpu/pace/buffer.cuh"
#include "assay/gpu/pace/decode.h"
#include "assay/gpu/runs.cuh"
#include "assay/gpu/stream/gates.cuh"

namespace assay::gpu::pace {

inline constexpr int kStepWarps = 4;

struct StepParameters {
  PaceDecode a;
  SlotLayout layout;
  int64_t first_sequence;
};

// `State` is a PlainState or a TensorState.
template <class State, class Access>
class HeadStep {
 public:
  static constexpr int kRuns = State::kRuns;
  static constexpr int kUpdateWarps = 2;
  using Vector = LaneVector<kRuns>;
  using Scaled = ScaledVector<kRuns>;

  struct Shared {
    alignas(16) Recalled<kRuns, State::kParts> of_state;
    alignas(16) Recalled<kRuns, kUpdateWarps> of_updates;
    typename State::Shared state;
    Vector key_to_store[32];  // For each lane.
    HeadParts parts;          // In the pool. Null if the sequence has no slot.
    // q and k stay as they came, unless k is rounded first. Their normalisation is in these.
    float key_factor, query_factor;
    float scale_to_store, overlap, g;
  };

  __device__ HeadStep(const StepParameters& p, Shared& shared)
      : a_(p.a),
        layout_(p.layout),
        shared_(shared),
        sequence_(p.first_sequence + blockIdx.z),
        head_(blockIdx.y * gridDim.x + blockIdx.x),
        warp_(__shfl_sync(kWholeWarp, threadIdx.x / 32, 0)) {}

  __device__ void run(std::byte* memory) {
    float beta = 0;
    if (warp_ == kFinisher) {
      own_ = load_row(a_.v, head_, a_.value_dim);
      const float g = log_gate_of(a_, a_.raw, sequence_, head_);
      beta = beta_of(a_, a_.raw, sequence_, head_);
      if (lane() == 0) shared_.g = clamp_gate(g);
    } else if (warp_ == kFinder) {
      find_head(memory);
    } else {
      read_token();
    }
    __syncthreads();
    if (shared_.parts.state == nullptr) {
      if (warp_ == kFinisher) store_output({});
      return;
    }

    State state(layout_, shared_.parts, shared_.state, memory);
    const HeadBuffer<kRuns> buffer(layout_, state.readable());
    held_ = buffer.held(layout_.period);
    if (warp_ >= kFirstReader) recall_updates(state, buffer);
    state.recall(shared_.of_state);
    const float gate = buffer.gate(held_) + shared_.g;
    __syncthreads();

    if (warp_ == kFinisher) finish(state, beta, gate);
    if (!flushes()) return;
    __syncthreads();
    state.flush(expf(gate));
  }

 private:
  static constexpr int kFinisher = 0;
  static constexpr int kFinder = 1;
  static constexpr int kFirstReader = kStepWarps - kUpdateWarps;

  __device__ static int lane() { return threadIdx.x % 32; }
  __device__ bool flushes() const { return held_ + 1 == layout_.period; }

  template <class Element>
  __device__ RunPlace place_in(const Strided<Element, 3>& tensor, int head, int length,
                               int run) const {
    const int first = Vector::first(run);
    const int64_t stride = std::is_same_v<Access, AnyAccess> ? tensor.stride[2] : 1;
    return {tensor.data, a_.type, offset(tensor, sequence_, head) + first * stride, stride,
            length - first};
  }

  __device__ Vector load_row(const Strided<const void, 3>& tensor, int head, int length) const {
    Vector row;
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      const Run<4> four = Access::template load<4>(place_in(tensor, head, length, run));
#pragma unroll
      for (int i = 0; i < 4; ++i) row.x[4 * run + i] = four.x[i];
    }
    return row;
  }

  __device__ void store_output(const Vector& o) const {
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      const float* const x = o.x + 4 * run;
      Access::store(place_in(a_.o, head_, a_.value_dim, run), Run<4>{{x[0], x[1], x[2], x[3]}});
    }
  }

  __device__ void find_head(std::byte* memory) const {
    const int64_t slot = load_index(a_.slots, a_.slots_type, sequence_);
    const HeadPlace place(layout_.states, head_);
    const HeadParts parts = parts_of(layout_, a_.pool, slot, place, head_, blockIdx.y);
    if (lane() == 0) shared_.parts = parts;
    if (parts.state != nullptr) State::fetch(layout_, parts, place.bytes, shared_.state, memory);
  }

  __device__ void read_token() {
    const Vector k = load_row(a_.k, blockIdx.y, a_.key_dim);
    q_ = load_row(a_.q, blockIdx.y, a_.key_dim);
    const bool rounds_first = layout_.keys.bits == 4;
    Scaled key = rounds_first ? round_vector(k, 1, layout_.keys.bits) : Scaled{k};
    own_ = key.codes;
    if (warp_ == kFirstReader) {
      State::set_operands(own_, q_, shared_.state);
      const float2 sums = q_.dot(own_, q_);
      if (lane() != 0) return;
      shared_.overlap = sums.x;
      shared_.query_factor = a_.l2norm ? a_.scale * rsqrtf(sums.y + kNormEpsilon) : a_.scale;
      return;
    }
    if (!rounds_first) {
      key.scale = a_.l2norm ? rsqrtf(k.dot(k) + kNormEpsilon) : 1;
    } else if (!isnan(key.scale)) {
      const float squares = own_.dot(own_);
      key.scale = stored_scale(squares > 0 ? sqrtf((a_.l2norm ? 1 : k.dot(k)) / squares) : 0);
    }
    const Scaled to_store = rounds_first ? key : round_vector(k, key.scale, layout_.keys.bits);
    shared_.key_to_store[lane()] = to_store.codes;
    if (lane() != 0) return;
    shared_.key_factor = key.scale;
    shared_.scale_to_store = to_store.scale;
  }

  __device__ void recall_updates(const State& state, const HeadBuffer<kRuns>& buffer) const {
    const float own_factor = buffer.factor(lane(), held_, shared_.g);
    Vector for_k, for_q;
#pragma unroll 1
    for (int i = warp_ - kFirstReader; i < held_; i += kUpdateWarps) {
      const Vector key = buffer.keys.load(i);
      const Vector value = buffer.values.load(i);
      const float factor = __shfl_sync(kWholeWarp, own_factor, i);
      const float2 overlaps = key.dot(own_, q_);
      for_k.add(factor * overlaps.x, value);
      for_q.add(factor * overlaps.y, value);
      if (flushes()) state.stage(i, key, value, factor);
    }
#pragma unroll
    for (int i = 0; i < 4 * kRuns; i += 2) {
      *reinterpret_cast<float4*>(
          &shared_.of_updates[warp_ - kFirstReader][Vector::first(i / 4) + i % 4]) = {
          for_k.x[i], for_q.x[i], for_k.x[i + 1], for_q.x[i + 1]};
    }
  }

  __device__ void finish(const State& state, float beta, float gate) const {
    const float decay = expf(gate);
    Vector u, o;
#pragma unroll
    for (int i = 0; i < 4 * kRuns; ++i) {
      const int column = Vector::first(i / 4) + i % 4;
      if (kRuns > 1 && column >= a_.value_dim) continue;
      const auto add = [&](float2 sum, const auto& parts, int first) {
#pragma unroll
        for (int part = first; part < sizeof(parts) / sizeof(parts[0]); ++part)
          sum = {sum.x + parts[part][column].x, sum.y + parts[part][column].y};
        return sum;
      };
      const float2 of_state = add(shared_.of_state[0][column], shared_.of_state, 1);
      const float2 sum = add({decay * of_state.x, decay * of_state.y}, shared_.of_updates, 0);
      u.x[i] = beta * (own_.x[i] - shared_.key_factor * sum.x);
      o.x[i] = shared_.query_factor * (sum.y + shared_.key_factor * shared_.overlap * u.x[i]);
    }
    store_output(o);

    const Scaled value = round_vector(u, 1, layout_.values.bits);
    const Scaled key{shared_.key_to_store[lane()], shared_.scale_to_store};
    const HeadBuffer<kRuns> buffer(layout_, shared_.parts);
    if (lane() == 0) buffer.stored_count() = flushes() ? 0 : held_ + 1;
    if (flushes()) return state.stage(held_, key.codes, value.codes, key.scale * value.scale);
    // The other heads of this key do not use its new place until the next step.
    if (blockIdx.x == 0) buffer.keys.store(held_, key);
    buffer.values.store(held_, value);
    if (lane() == 0) buffer.gates()[held_] = gate;
  }

  const PaceDecode& a_;
  const SlotLayout& layout_;
  Shared& shared_;
  const int64_t sequence_;
  const int head_;
  const int warp_;
  int held_;
  Vector own_;  // v in the warp that finishes. In those that read the token, k or its codes.
  Vector q_;
};

template <class Step, int Blocks>
__global__ void __launch_bounds__(32 * kStepWarps, Blocks)
    pace_decode(const __grid_constant__ StepParameters p) {
  extern __shared__ __align__(16) std::byte memory[];
  __shared__ __align__(16) std::byte shared[sizeof(typename Step::Shared)];
  Step(p, *reinterpret_cast<typename Step::Shared*>(shared)).run(memory);
}

// With registers for so many blocks on a multiprocessor.
template <class State, class Access, int Blocks>
cudaError_t launch_steps(const PaceDecode& a, cudaStream_t stream) {
  StepParameters p{a, SlotLayout(a, sizes_of(a)), 0};
  const auto kernel = pace_decode<HeadStep<State, Access>, Blocks>;
  const size_t bytes = State::memory_bytes(p.layout);
  if (const cudaError_t error = allow_shared_bytes(kernel, bytes)) return error;
  in_batches(a.sequences, [&](int64_t first, unsigned count) {
    p.first_sequence = first;
    kernel<<<dim3(p.layout.heads_per_key, a.key_heads, count), 32 * kStepWarps, bytes, stream>>>(p);
  });
  return cudaGetLastError();
}

}  // namespace assay::gpu::pace
