// The flush of a state of 128 × 128 on the key axis: decay, the buffered updates on tensor cores,
// and a new rounding. A lane has one chunk at a time, and a warp 32 adjacent ones: a tile.
#pragma once

#include "assay/gpu/hopper/fragment.cuh"
#include "assay/gpu/pace/buffer.cuh"

namespace assay::gpu::pace {

template <int Bits>
struct alignas(16) ChunkWords {
  uint32_t x[kChunk * Bits / 32];
};

// Where this lane's chunk of each tile is stored.
template <int Bits, bool Affine>
class LaneChunks {
 public:
  __device__ LaneChunks(std::byte* state, int of_group_shift)
      : group_shift(of_group_shift), state_(state) {}

  __device__ uint4* words(int tile) const {
    return reinterpret_cast<uint4*>(state_) + chunk(tile) * (Bits / 4);
  }
  __device__ ChunkWords<Bits> load(int tile) const {
    ChunkWords<Bits> loaded;
#pragma unroll
    for (int i = 0; i < Bits / 4; ++i) reinterpret_cast<uint4*>(loaded.x)[i] = words(tile)[i];
    return loaded;
  }
  __device__ __half& scale(int tile) const {
    return reinterpret_cast<__half*>(state_ + kCodeBytes)[group(tile)];
  }
  // The byte that holds this group's zero point.
  __device__ uint8_t& zero_points(int tile) const {
    return reinterpret_cast<uint8_t*>(
        state_ + kCodeBytes)[(2 * kChunks >> group_shift) + group(tile) * Bits / 8];
  }
  // The stored field that stands for 0.
  __device__ uint32_t bias(int tile) const {
    if (!Affine) return 1U << (Bits - 1);
    return Bits == 8 ? zero_points(tile) : zero_points(tile) >> group(0) % 2 * 4 & 0xf;
  }

  const int group_shift;

 private:
  static constexpr unsigned kChunks = kRunLength * kRunLength / kChunk;
  static constexpr int kCodeBytes = kChunks * kChunk * Bits / 8;

  __device__ static unsigned chunk(int tile) { return 32 * tile + threadIdx.x % 32; }
  __device__ unsigned group(int tile) const { return chunk(tile) >> group_shift; }

  std::byte* state_;
};

class TensorFlush {
 public:
  __host__ __device__ static int bytes(int period) { return sizeof(Eight) * ((period + 7) >> 3); }

  __device__ TensorFlush(std::byte* staging, int period)
      : staged_(reinterpret_cast<Eight*>(staging)), period_(period) {}

  // By a warp. The key is codes, which bf16 holds exactly.
  __device__ void stage(int index, const LaneVector<1>& key, const LaneVector<1>& value,
                        float factor) const {
    put(index, key, value, factor * kShrink);
    if (index + 1 < period_) return;
#pragma unroll 1
    while (++index % 8 != 0) put(index, {}, {}, 0);
  }

  template <int Bits, bool Affine>
  __device__ void run(const LaneChunks<Bits, Affine>& from, const LaneChunks<Bits, Affine>& to,
                      int tile, int column, float decay) const {
    const float step = __half2float(from.scale(tile)) * decay;
    Chunk entries = updates_plus(-kShrink * from.bias(tile) * step, column);
    const ChunkWords<Bits> words = from.load(tile);
    // A field that is left in place is a subnormal number, which one product turns into its value.
#pragma unroll
    for (int i = 0; i < kChunk; ++i) {
      const int shift = Bits * i % 16;
      const uint32_t half_word = words.x[Bits * i / 32] >> (Bits * i % 32 - shift);
      entries.x[i] += __uint_as_float(half_word & ((1U << Bits) - 1) << shift) *
                      (step * (kShrunkLeast / (1 << shift)));
    }
    store(to, tile, entries);
  }

 private:
  // The new state is worked out times this, so that the inverse of the least subnormal is in range.
  static constexpr float kShrink = 0x1p-60F;
  static constexpr float kShrunkLeast = 0x1p89F;

  // Of the updates. The gaps spread the rows over the banks.
  struct Eight {
    alignas(16) Bf16 keys[4][kRunLength + 4][2];  // Two updates side by side.
    alignas(16) float values[8][kRunLength + 4];
  };

  __device__ void put(int index, const LaneVector<1>& key, const LaneVector<1>& value,
                      float factor) const {
    Eight& eight = staged_[index >> 3];
#pragma unroll
    for (int i = 0; i < 4; ++i)
      eight.keys[index >> 1 & 3][key.first(0) + i][index & 1] = __float2bfloat16(key.x[i]);
    *reinterpret_cast<float4*>(&eight.values[index & 7][value.first(0)]) = {
        factor * value.x[0], factor * value.x[1], factor * value.x[2], factor * value.x[3]};
  }

  // The values are the left operand, as a sum of three bf16 numbers. Both halves of it hold the
  // same eight columns, each against other keys. The keys are ordered so that a lane gets its own
  // chunk.
  __device__ Chunk updates_plus(float offset, int column) const {
    const int pair = threadIdx.x % 4;
    float2 sums[kChunk / 2];
#pragma unroll
    for (float2& sum : sums) sum = {offset, offset};
#pragma unroll 1
    for (const Eight* eight = staged_; eight < staged_ + ((period_ + 7) >> 3); ++eight) {
      float2 rest{eight->values[2 * pair][column], eight->values[2 * pair + 1][column]};
      uint32_t parts[3];
#pragma unroll
      for (uint32_t& part : parts) {
        part = pack<Bf16>(rest.x, rest.y);
        rest = {rest.x - unpack<Bf16>(part).x, rest.y - unpack<Bf16>(part).y};
      }
#pragma unroll
      for (int j = 0; j < kChunk / 2; j += 4) {
        const uint4 keys =
            *reinterpret_cast<const uint4*>(eight->keys[pair][threadIdx.x % 32 / 4 * 16 + j]);
#pragma unroll
        for (const uint32_t part : parts) {
          hopper::multiply_add_eight<Bf16>({{part, 0, 0, part}}, keys.x, keys.y, sums[j],
                                           sums[j + 1]);
          hopper::multiply_add_eight<Bf16>({{part, 0, 0, part}}, keys.z, keys.w, sums[j + 2],
                                           sums[j + 3]);
        }
      }
    }
    Chunk entries;
#pragma unroll
    for (int j = 0; j < kChunk / 2; ++j)
      entries.x[j] = sums[j].x, entries.x[kChunk / 2 + j] = sums[j].y;
    return entries;
  }

  // Reciprocals stand in for divisions, so a value that is within rounding of a tie may go either
  // way. An entry is mapped to [0, 1] first, where the hardware clamps it for free.
  template <int Bits, bool Affine>
  __device__ static void store(const LaneChunks<Bits, Affine>& chunks, int tile, Chunk entries) {
    constexpr float kTop = (Affine ? 1 << Bits : 1 << (Bits - 1)) - 1;
    constexpr float kSpan = Affine ? kTop : 2 * kTop;
    Range range;
#pragma unroll
    for (const float x : entries.x) range.add<Affine>(x);
    if (chunks.group_shift > 0) range.add_lane(1);
    if (chunks.group_shift > 1) range.add_lane(2);
    const bool is_finite = range.is_finite();
    const float scale =
        stored_scale((Affine ? range.high - range.low : range.high) * (1 / kShrink / kTop));
    const float reciprocal = __fdividef(1 / kShrink, scale);
    const float zero_point = Affine && is_finite ? fminf(rintf(-range.low * reciprocal), kTop) : 0;
    const float middle = Affine ? zero_point * (1 / kSpan) : 0.5F;
    // A symmetric code is stored plus kTop + 1, and a group that is not finite has codes of 0.
    const float span = is_finite ? kSpan : 0;
    const uint32_t least = Affine ? 0 : is_finite ? 1 : 1U << (Bits - 1);
#pragma unroll
    for (float& x : entries.x) x = __saturatef(fmaf(x, reciprocal * (1 / kSpan), middle)) * span;
#pragma unroll
    for (int i = 0; i < Bits / 4; ++i)
      chunks.words(tile)[i] = encode_words<Bits>(entries.x + i * 128 / Bits, least);

    const int group_lanes = 1 << chunks.group_shift;
    uint32_t byte = static_cast<uint32_t>(zero_point);
    if (Affine && Bits == 4) byte |= __shfl_xor_sync(kWholeWarp, byte, group_lanes) << 4;
    if ((threadIdx.x & (group_lanes - 1)) == 0)
      chunks.scale(tile) = __float2half_rn(is_finite ? scale : NAN);
    if (Affine && (threadIdx.x & (group_lanes * (8 / Bits) - 1)) == 0)
      chunks.zero_points(tile) = static_cast<uint8_t>(byte);
  }

  Eight* staged_;
  int period_;
};

}  // namespace assay::gpu::pace
