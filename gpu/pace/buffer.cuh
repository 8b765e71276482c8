// The updates that wait in a slot for its next flush. A warp handles one vector at a time.
#pragma once

#include "assay/gpu/pace/packed_head.cuh"
#include "assay/gpu/stream/sequence.cuh"

namespace assay::gpu::pace {

inline constexpr int kRunLength = 128;

// A vector of up to `Runs` × 128 entries. A lane has four adjacent ones of each run, and zeros past
// the vector's end.
template <int Runs>
struct alignas(16) LaneVector {
  __device__ static int first(int run) { return run * kRunLength + threadIdx.x % 32 * 4; }

  __device__ float dot(const LaneVector& other) const {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < 4 * Runs; ++i) sum += x[i] * other.x[i];
    return sum_over_lanes<32>(sum);
  }
  // With two others, for little more than the shuffles of one: each half of the warp adds up one.
  __device__ float2 dot(const LaneVector& a, const LaneVector& b) const {
    float2 sums{};
#pragma unroll
    for (int i = 0; i < 4 * Runs; ++i) sums = {sums.x + x[i] * a.x[i], sums.y + x[i] * b.x[i]};
    const bool takes_b = threadIdx.x % 32 >= 16;
    const float own = sum_over_lanes<16>(
        (takes_b ? sums.y : sums.x) + __shfl_xor_sync(kWholeWarp, takes_b ? sums.x : sums.y, 16));
    const float other = __shfl_xor_sync(kWholeWarp, own, 16);
    return takes_b ? float2{other, own} : float2{own, other};
  }
  __device__ void add(float factor, const LaneVector& other) {
#pragma unroll
    for (int i = 0; i < 4 * Runs; ++i) x[i] += factor * other.x[i];
  }

  float x[4 * Runs] = {};
};

// Its value is codes × scale.
template <int Runs>
struct ScaledVector {
  LaneVector<Runs> codes;
  float scale = 1;
};

// Rounds exact × factor. A NaN's bits are larger than any number's.
template <int Runs>
__device__ ScaledVector<Runs> round_vector(LaneVector<Runs> exact, float factor, int bits) {
  uint32_t most = 0;
#pragma unroll
  for (float& x : exact.x) {
    x *= factor;
    most = max(most, __float_as_uint(fabsf(x)));
  }
  if (bits == kBf16Bits) {
#pragma unroll
    for (float& x : exact.x) x = __bfloat162float(__float2bfloat16(x));
    return {exact};
  }
  const GroupGrid grid({0, __uint_as_float(__reduce_max_sync(kWholeWarp, most))}, bits, false);
#pragma unroll
  for (float& x : exact.x) x = rintf(grid.steps(x));
  return {exact, grid.scale};
}

// One head's keys or values.
template <int Runs>
class StoredVectors {
 public:
  __device__ StoredVectors(const VectorsLayout& layout, std::byte* of_part)
      : part(of_part), layout_(layout) {}

  __device__ float scale(int index) const {
    return layout_.bits == kBf16Bits ? 1 : __half2float(scales()[index]);
  }

  // The codes.
  __device__ LaneVector<Runs> load(int index) const {
    LaneVector<Runs> codes;
    for_each_run(index, [&](int run, const std::byte* at) {
      float* const x = codes.x + 4 * run;
      if (layout_.bits == 8) {
        decode<8, 4>(*reinterpret_cast<const uint32_t*>(at), 128, x);
      } else if (layout_.bits == 4) {
        decode<4, 4>(*reinterpret_cast<const uint16_t*>(at), 8, x);
      } else {
        const uint2 words = *reinterpret_cast<const uint2*>(at);
        const float2 low = unpack<Bf16>(words.x);
        const float2 high = unpack<Bf16>(words.y);
        x[0] = low.x, x[1] = low.y, x[2] = high.x, x[3] = high.y;
      }
    });
    return codes;
  }

  __device__ void store(int index, const ScaledVector<Runs>& vector) const {
    if (layout_.bits != kBf16Bits && threadIdx.x % 32 == 0)
      scales()[index] = __float2half_rn(vector.scale);
    for_each_run(index, [&](int run, std::byte* at) {
      const float* const x = vector.codes.x + 4 * run;
      if (layout_.bits == 8) {
        *reinterpret_cast<uint32_t*>(at) = encode<8, 4>(x, 128);
      } else if (layout_.bits == 4) {
        *reinterpret_cast<uint16_t*>(at) = static_cast<uint16_t>(encode<4, 4>(x, 8));
      } else {
        *reinterpret_cast<uint2*>(at) = {pack<Bf16>(x[0], x[1]), pack<Bf16>(x[2], x[3])};
      }
    });
  }

  std::byte* const part;

 private:
  __device__ __half* scales() const { return reinterpret_cast<__half*>(part + layout_.scales); }

  // visit(run, where this lane's entries lie). A single run is whole.
  template <class Visit>
  __device__ void for_each_run(int index, Visit visit) const {
#pragma unroll
    for (int run = 0; run < Runs; ++run) {
      const int first = LaneVector<Runs>::first(run);
      if (Runs == 1 || first < layout_.length)
        visit(run, part + (layout_.codes + index * layout_.pitch + (first * layout_.bits >> 3)));
    }
  }

  const VectorsLayout& layout_;
};

// Where the parts of one value head start.
struct HeadParts {
  std::byte* state;
  std::byte* keys;
  std::byte* values;  // With the count and the gates.
  int bits;
};

// Null if there is no such slot.
__device__ __forceinline__ HeadParts parts_of(const SlotLayout& layout, const PackedRows& pool,
                                              int64_t slot, const HeadPlace& place, int head,
                                              int key_head) {
  if (slot < 0 || slot >= pool.rows || !place.fits) return {};
  std::byte* const row = static_cast<std::byte*>(pool.data) + slot * pool.stride;
  return {row + place.offset, row + (layout.keys.first + key_head * layout.keys.bytes),
          row + (layout.values.first + head * layout.values.bytes), place.bits};
}

template <int Runs>
struct HeadBuffer {
  __device__ HeadBuffer(const SlotLayout& layout, const HeadParts& parts)
      : keys(layout.keys, parts.keys), values(layout.values, parts.values) {}

  __device__ int& stored_count() const { return *reinterpret_cast<int*>(values.part); }
  // A slot that was never set up must not lead outside itself.
  __device__ int held(int period) const { return min(max(stored_count(), 0), period - 1); }
  __device__ float* gates() const { return reinterpret_cast<float*>(values.part) + 1; }
  // G
  __device__ float gate(int of_held) const { return of_held > 0 ? gates()[of_held - 1] : 0; }

  // What the product of an update's codes is multiplied by, after a further log gate.
  __device__ float factor(int index, int of_held, float further) const {
    if (index >= of_held) return 0;
    return expf(gates()[of_held - 1] - gates()[index] + further) * keys.scale(index) *
           values.scale(index);
  }

  StoredVectors<Runs> keys;
  StoredVectors<Runs> values;
};

// Sums for k and for q, in parts that add up to them. The gap spreads a column over the banks.
template <int Runs, int Parts>
using Recalled = float2[Parts][Runs * kRunLength + 4];

}  // namespace assay::gpu::pace
