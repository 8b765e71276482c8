// A head's state of 128 × 128 on the key axis, on tensor cores. A warp takes eight columns at a
// time, and a lane one chunk of one of them, just as they lie in memory. Every operand is exact in
// 16 bits, or is split so that it is, and so only the fp32 sums are rounded.
#pragma once

#include "assay/gpu/hopper/tile.cuh"
#include "assay/gpu/pace/tensor_flush.cuh"

namespace assay::gpu::pace {

// TMA brings the head's three parts into shared memory, in one round trip.
template <Narrow Element, bool Affine>
class TensorState {
 public:
  static constexpr int kRuns = 1;
  static constexpr int kParts = kRunLength / kChunk;
  struct Shared {
    // k and q. Entries j and j + 4 of every eight are side by side, as the nibbles are that one
    // mask takes from a word. The gap spreads the two over the banks.
    alignas(16) uint16_t operands[2][kRunLength + 8];
    hopper::MBarrier arrived;
  };

  static size_t memory_bytes(const SlotLayout& layout) {
    const StateLayout& states = layout.states;
    return state_offset(layout) +
           std::max(states.narrow_bytes, states.format.wide != nullptr ? states.wide_bytes : 0);
  }

  __device__ static void fetch(const SlotLayout& layout, const HeadParts& parts, int state_bytes,
                               Shared& shared, std::byte* memory) {
    if (!hopper::is_elected()) return;
    // The last place in a buffer is never held.
    const int keys = layout.keys.bytes - layout.keys.pitch;
    const int values = layout.values.bytes - layout.values.pitch;
    const HeadParts copy = copy_in(layout, memory, parts.bits);
    shared.arrived.init(1);
    hopper::fence_async_proxy();
    shared.arrived.arrive_expecting(state_bytes + keys + values);
    hopper::start_copy(copy.values, parts.values, values, shared.arrived);
    if (keys > 0) hopper::start_copy(copy.keys, parts.keys, keys, shared.arrived);
    hopper::start_copy(copy.state, parts.state, state_bytes, shared.arrived);
  }

  __device__ static void set_operands(const LaneVector<1>& k, const LaneVector<1>& q,
                                      Shared& shared) {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const uint32_t pair = pack<Element>(k.x[j], q.x[j]);
      shared.operands[0][lane / 2 * 8 + 2 * j + lane % 2] = static_cast<uint16_t>(pair);
      shared.operands[1][lane / 2 * 8 + 2 * j + lane % 2] = static_cast<uint16_t>(pair >> 16);
    }
  }

  __device__ TensorState(const SlotLayout& layout, const HeadParts& parts, Shared& shared,
                         std::byte* memory)
      : layout_(layout),
        parts_(parts),
        copy_(copy_in(layout, memory, parts.bits)),
        shared_(shared),
        flush_(memory, layout.period) {
    shared.arrived.wait(0);
  }

  __device__ HeadParts readable() const { return copy_; }

  // The last two warps have the buffered updates too, which on average take as long as four tiles.
  __device__ void recall(Recalled<1, kParts>& recalled) const {
    const int warp = hopper::uniform(threadIdx.x / 32);
    const int first = warp < 2 ? 6 * warp : 8 + 2 * warp;
    with_bits([&](auto bits) {
      multiply(chunks_in(copy_, bits), first, first + (warp < 2 ? 6 : 2), recalled);
    });
  }

  __device__ void stage(int index, const LaneVector<1>& key, const LaneVector<1>& value,
                        float factor) const {
    flush_.stage(index, key, value, factor);
  }

  __device__ void flush(float decay) const {
    with_bits([&](auto bits) {
      const auto from = chunks_in(copy_, bits);
      const auto to = chunks_in(parts_, bits);
#pragma unroll 1
      for (int tile = threadIdx.x / 32; tile < kTiles; tile += 4)
        flush_.run(from, to, tile, column(tile), decay);
    });
  }

 private:
  static constexpr int kTiles = kRunLength / 8;
  static constexpr bool kIsBf16 = std::is_same_v<Element, Bf16>;
  // A small integer in the low bits of this number adds itself to it.
  static constexpr uint32_t kBaseBits = kIsBf16 ? 0x43004300 : 0x64006400;
  static constexpr float kBase = kIsBf16 ? 128 : 1024;

  // Dynamic shared memory holds the staged updates, the values, the keys and the state.
  __host__ __device__ static int state_offset(const SlotLayout& layout) {
    return TensorFlush::bytes(layout.period) + layout.values.bytes + layout.keys.bytes;
  }
  __device__ static HeadParts copy_in(const SlotLayout& layout, std::byte* memory, int bits) {
    std::byte* const values = memory + TensorFlush::bytes(layout.period);
    return {memory + state_offset(layout), values + layout.values.bytes, values, bits};
  }

  template <class Run>
  __device__ void with_bits(Run run) const {
    if (copy_.bits == 4) {
      run(std::integral_constant<int, 4>{});
    } else {
      run(std::integral_constant<int, 8>{});
    }
  }

  template <int Bits>
  __device__ LaneChunks<Bits, Affine> chunks_in(const HeadParts& parts,
                                                std::integral_constant<int, Bits>) const {
    return {parts.state, layout_.states.group_shift};
  }

  __device__ static int column(int tile) { return 8 * tile + threadIdx.x % 32 / 4; }
  __device__ static uint32_t twice(float x) { return pack<Element>(x, x); }

  __device__ static uint32_t multiply_add(uint32_t a, uint32_t b, uint32_t c) {
    if constexpr (kIsBf16) {
      asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
    } else {
      asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
    }
    return a;
  }

  // kBase plus nibbles j and j + 4.
  __device__ static uint32_t nibbles(uint32_t word, int j) {
    uint32_t pair;
    asm("lop3.b32 %0, %1, 0x000f000f, %2, 0xea;"
        : "=r"(pair)
        : "r"(word >> (4 * j)), "r"(kBaseBits));
    return pair;
  }

  // Entries j and j + 4 of a chunk's eighth `part`, less the bias. No step here rounds.
  template <int Bits>
  __device__ static uint32_t pair_of(const ChunkWords<Bits>& words, uint32_t bias, int part,
                                     int j) {
    if constexpr (Bits == 4) {
      return multiply_add(nibbles(words.x[part], j), twice(1), twice(-kBase - bias));
    } else {
      const uint32_t bytes =
          __byte_perm(words.x[2 * part], words.x[2 * part + 1], j < 2 ? 0x5410 : 0x7632);
      const uint32_t high = multiply_add(nibbles(bytes, j % 2 * 2 + 1), twice(16),
                                         twice(-17 * kBase - (bias & 0xf0)));
      const uint32_t sum = multiply_add(nibbles(bytes, j % 2 * 2), twice(1), high);
      return Affine ? multiply_add(sum, twice(1), twice(-static_cast<float>(bias & 0xf))) : sum;
    }
  }

  // The eight right-hand columns are k and q for each of the four chunks, and zero against the
  // others. So a lane gets back the two sums of its own chunk, which has one scale.
  template <int Bits>
  __device__ void multiply(const LaneChunks<Bits, Affine>& chunks, int first_tile, int end_tile,
                           Recalled<1, kParts>& recalled) const {
    const int chunk = threadIdx.x % 4;
    const int right_column = threadIdx.x % 32 / 4;
    ChunkWords<16> right{};
    if (right_column / 2 == chunk)
      right = reinterpret_cast<const ChunkWords<16>*>(shared_.operands[right_column % 2])[chunk];
#pragma unroll 1
    for (int tile = first_tile; tile < end_tile; tile += 2) {
      const ChunkWords<Bits> words[2] = {chunks.load(tile), chunks.load(tile + 1)};
      const uint32_t biases[2] = {chunks.bias(tile), chunks.bias(tile + 1)};
      float2 sums[2] = {};
#pragma unroll
      for (int part = 0; part < 4; ++part) {
        const auto pair = [&](int i, int j) { return pair_of(words[i], biases[i], part, j); };
#pragma unroll
        for (int j = 0; j < 4; j += 2) {
          hopper::multiply_add_eight<Element>(
              {{pair(0, j), pair(1, j), pair(0, j + 1), pair(1, j + 1)}}, right.x[4 * part + j],
              right.x[4 * part + j + 1], sums[0], sums[1]);
        }
      }
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const float scale = __half2float(chunks.scale(tile + i));
        recalled[chunk][column(tile + i)] = {sums[i].x * scale, sums[i].y * scale};
      }
    }
  }

  const SlotLayout& layout_;
  const HeadParts& parts_;
  const HeadParts copy_;
  const Shared& shared_;
  const TensorFlush flush_;
};

}  // namespace assay::gpu::pace
