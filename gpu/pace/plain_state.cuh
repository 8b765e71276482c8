// A head's state with its buffer, in any format, on ordinary cores.
#pragma once

#include "assay/gpu/pace/buffer.cuh"

namespace assay::gpu::pace {

// The buffered updates in shared memory, in fp32 and with their decay, for adding to a state.
class StagedUpdates {
 public:
  // A gap after each chunk spreads the chunks of a line over the banks.
  __host__ __device__ static int padded(int index) { return index + index / kChunk * 4; }
  static size_t bytes(const SlotLayout& layout) {
    return sizeof(float) * layout.period * padded(layout.keys.length + layout.values.length);
  }

  __device__ StagedUpdates(const StateLayout& layout, float* memory)
      : layout_(layout), memory_(memory), pitch_(padded(layout.key_dim + layout.value_dim)) {}

  // By a warp.
  template <int Runs>
  __device__ void set(int index, const LaneVector<Runs>& key, const LaneVector<Runs>& value,
                      float factor) const {
    put(memory_ + index * pitch_, key, 1, layout_.key_dim);
    put(memory_ + index * pitch_ + padded(layout_.key_dim), value, factor, layout_.value_dim);
  }

  __device__ Chunk added_to(Chunk chunk, const ChunkPlace& place, int count) const {
    const int values = padded(layout_.key_dim);
    const bool along_keys = layout_.format.axis == PaceAxis::key;
    const float* across = memory_ + (along_keys ? values : 0) + padded(place.line);
    const float* along = memory_ + (along_keys ? 0 : values) + padded(place.first());
#pragma unroll 2
    for (int i = 0; i < count; ++i, across += pitch_, along += pitch_) {
      const float factor = *across;
#pragma unroll
      for (int j = 0; j < kChunk; j += 4) {
        const float4 four = *reinterpret_cast<const float4*>(along + j);
        chunk.x[j] += factor * four.x;
        chunk.x[j + 1] += factor * four.y;
        chunk.x[j + 2] += factor * four.z;
        chunk.x[j + 3] += factor * four.w;
      }
    }
    return chunk;
  }

 private:
  template <int Runs>
  __device__ static void put(float* to, const LaneVector<Runs>& codes, float scale, int length) {
#pragma unroll
    for (int run = 0; run < Runs; ++run) {
      const float* const x = codes.x + 4 * run;
      if (codes.first(run) >= length) continue;
      *reinterpret_cast<float4*>(to + padded(codes.first(run))) = {x[0] * scale, x[1] * scale,
                                                                   x[2] * scale, x[3] * scale};
    }
  }

  const StateLayout& layout_;
  float* memory_;
  int pitch_;
};

// What a decode step needs of the state. TensorState has the same members.
class PlainState {
 public:
  static constexpr int kRuns = kLongestLine / kRunLength;
  static constexpr int kParts = 1;
  union Shared {
    float2 operands[kLongestLine];
    GroupStage groups;
  };

  // Of dynamic shared memory.
  static size_t memory_bytes(const SlotLayout& layout) { return StagedUpdates::bytes(layout); }

  // These two are each called by one warp, before a barrier and the constructor. This state is read
  // where it lies, so there is nothing to fetch.
  __device__ static void fetch(const SlotLayout&, const HeadParts&, int, Shared&, std::byte*) {}
  __device__ static void set_operands(const LaneVector<kRuns>& k, const LaneVector<kRuns>& q,
                                      Shared& shared) {
#pragma unroll
    for (int i = 0; i < 4 * kRuns; ++i) shared.operands[k.first(i / 4) + i % 4] = {k.x[i], q.x[i]};
  }

  __device__ PlainState(const SlotLayout& layout, const HeadParts& parts, Shared& shared,
                        std::byte* memory)
      : layout_(layout),
        parts_(parts),
        head_(layout.states, parts.state, parts.bits),
        shared_(shared),
        staged_(layout.states, reinterpret_cast<float*>(memory)) {}

  __device__ HeadParts readable() const { return parts_; }

  // S₀ᵀk and S₀ᵀq, by the block. A thread takes a column.
  __device__ void recall(Recalled<kRuns, kParts>& recalled) const {
    const float2* const operands = shared_.operands;
    for (int column = threadIdx.x; column < layout_.states.value_dim; column += blockDim.x) {
      float2 sum{};
      for (int chunk = 0; chunk < layout_.states.key_dim / kChunk; ++chunk) {
        const Chunk entries = down_column(column, chunk);
#pragma unroll
        for (int i = 0; i < kChunk; ++i) {
          sum.x += entries.x[i] * operands[chunk * kChunk + i].x;
          sum.y += entries.x[i] * operands[chunk * kChunk + i].y;
        }
      }
      recalled[0][column] = sum;
    }
  }

  // By a warp: makes the update factor · key valueᵀ ready for the flush.
  __device__ void stage(int index, const LaneVector<kRuns>& key, const LaneVector<kRuns>& value,
                        float factor) const {
    staged_.set(index, key, value, factor);
  }

  // By the block, once a period's updates are staged.
  __device__ void flush(float decay) {
    head_.store(shared_.groups, [&](const ChunkPlace& chunk) {
      return staged_.added_to(head_.load(chunk, decay), chunk, layout_.period);
    });
  }

 private:
  __device__ Chunk down_column(int column, int chunk) const {
    if (layout_.states.format.axis == PaceAxis::key) return head_.load({column, chunk});
    Chunk entries;
#pragma unroll
    for (int i = 0; i < kChunk; ++i) entries.x[i] = head_.entry(chunk * kChunk + i, column);
    return entries;
  }

  const SlotLayout& layout_;
  const HeadParts& parts_;
  PackedHead head_;
  Shared& shared_;
  const StagedUpdates staged_;
};

}  // namespace assay::gpu::pace
