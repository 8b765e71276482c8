// One head's packed state, which a block reads and writes a chunk to a thread.
#pragma once

#include "assay/gpu/hardware.h"
#include "assay/gpu/pace/grid.cuh"
#include "assay/gpu/pace/layout.h"

namespace assay::gpu::pace {

struct Chunk {
  float x[kChunk];
};

// Which chunk of which line.
struct ChunkPlace {
  __device__ int first() const { return chunk * kChunk; }

  int line;
  int chunk;
};

// Where a head lies among a sequence's states. A whole warp makes it together.
struct HeadPlace {
  __device__ HeadPlace(const StateLayout& layout, int head) {
    const PaceFormat& format = layout.format;
    const bool is_wide = format.wide != nullptr && format.wide[head];
    int before = 0;
#pragma unroll 1
    for (int first = 0; format.wide != nullptr && first < head; first += 32) {
      const int other = first + threadIdx.x % 32;
      before += __popc(__ballot_sync(kWholeWarp, other < head && format.wide[other]));
    }
    offset = (head - before) * layout.narrow_bytes + before * layout.wide_bytes;
    bytes = is_wide ? layout.wide_bytes : layout.narrow_bytes;
    bits = is_wide ? format.wide_bits : format.bits;
    fits = offset + bytes <= layout.bytes;
  }

  int offset;
  int bytes;
  int bits;
  bool fits;  // False if `wide` does not go with the size of a row.
};

// New scales and zero points wait here until every thread has read the old ones. Two threads may
// also share a byte of zero points.
struct GroupStage {
  static constexpr int kGroups = kLongestLine * kLongestLine / kChunk;

  alignas(16) __half scales[kGroups];
  alignas(16) uint8_t zero_points[kGroups];
};

class PackedHead {
 public:
  __device__ PackedHead(const StateLayout& layout, std::byte* first, int of_bits)
      : bits(of_bits),
        codes(reinterpret_cast<uint4*>(first)),
        scales(reinterpret_cast<__half*>(codes + layout.lines * layout.line_chunks * (bits >> 2))),
        zero_points(reinterpret_cast<uint8_t*>(scales + layout.groups)),
        layout_(layout) {}

  // Chunks are counted line by line. One takes bits / 4 words.
  __device__ const uint4* words_of(int chunk) const { return codes + chunk * (bits >> 2); }
  __device__ float scale_of(int chunk) const {
    return __half2float(scales[chunk >> layout_.group_shift]);
  }
  // The stored field that stands for 0.
  __device__ uint32_t bias_of(int chunk) const {
    if (!is_affine()) return 1U << (bits - 1);
    const unsigned bit = (chunk >> layout_.group_shift) * bits;
    return zero_points[bit / 8] >> (bit % 8) & ((1U << bits) - 1);
  }

  // Times `factor`.
  __device__ Chunk load(const ChunkPlace& place, float factor = 1) const {
    const int chunk = index_of(place);
    const float bias = static_cast<float>(bias_of(chunk));
    const float scale = scale_of(chunk) * factor;
    Chunk result;
    if (bits == 4) {
      load_words<4>(words_of(chunk)[0], bias, result.x);
    } else {
      load_words<8>(words_of(chunk)[0], bias, result.x);
      load_words<8>(words_of(chunk)[1], bias, result.x + kChunk / 2);
    }
#pragma unroll
    for (float& x : result.x) x *= scale;
    return result;
  }

  __device__ float entry(int line, int along) const {
    const int chunk = index_of({line, along / kChunk});
    const int bit = along % kChunk * bits;
    const uint32_t field = reinterpret_cast<const uint8_t*>(words_of(chunk))[bit / 8] >> (bit % 8) &
                           ((1U << bits) - 1);
    return static_cast<float>(static_cast<int>(field - bias_of(chunk))) * scale_of(chunk);
  }

  // By the whole block. source(place) gives a chunk of the new state, and may load the old one.
  template <class Source>
  __device__ void store(GroupStage& stage, Source source) {
    for_each_chunk(layout_,
                   [&](const ChunkPlace& place) { store_chunk(stage, place, source(place)); });
    __syncthreads();
    // There are a multiple of 8 groups.
    for (int i = threadIdx.x; i < layout_.groups / 8; i += blockDim.x) {
      reinterpret_cast<uint4*>(scales)[i] = reinterpret_cast<const uint4*>(stage.scales)[i];
      if (!is_affine()) continue;
      const uint2 bytes = reinterpret_cast<const uint2*>(stage.zero_points)[i];
      if (bits == 8) {
        reinterpret_cast<uint2*>(zero_points)[i] = bytes;
      } else {
        reinterpret_cast<uint32_t*>(zero_points)[i] =
            __byte_perm(bytes.x | bytes.x >> 4, bytes.y | bytes.y >> 4, 0x6420);
      }
    }
  }

  // Adjacent lanes take the chunks of one group, or two of a line so that they fill a sector of
  // codes. The next lanes take the next lines, which are adjacent in a K × V tensor's memory.
  template <class Visit>
  __device__ static void for_each_chunk(const StateLayout& layout, Visit visit) {
    const int shift = max(layout.group_shift, 1 - layout.line_chunks % 2);
#pragma unroll 1
    for (int i = threadIdx.x; i < layout.lines * layout.line_chunks; i += blockDim.x) {
      const int run = i >> shift;
      visit(ChunkPlace{run % layout.lines, (run / layout.lines << shift) + (i - (run << shift))});
    }
  }

  const int bits;
  uint4* const codes;
  __half* const scales;
  uint8_t* const zero_points;

 private:
  __device__ bool is_affine() const { return layout_.format.grid == PaceGrid::affine; }
  __device__ int index_of(const ChunkPlace& place) const {
    return place.line * layout_.line_chunks + place.chunk;
  }

  template <int Bits>
  __device__ static void load_words(const uint4& stored, float bias, float* x) {
    constexpr int kCount = 32 / Bits;
    const uint32_t words[4] = {stored.x, stored.y, stored.z, stored.w};
#pragma unroll
    for (int i = 0; i < 4; ++i) decode<Bits, kCount>(words[i], bias, x + i * kCount);
  }

  __device__ void store_chunk(GroupStage& stage, const ChunkPlace& place, Chunk entries) {
    Range range;
    if (is_affine()) {
#pragma unroll
      for (const float x : entries.x) range.add(x);
    } else {
#pragma unroll
      for (const float x : entries.x) range.add<false>(x);
    }
    for (int distance = 1; distance < 1 << layout_.group_shift; distance *= 2)
      range.add_lane(distance);
    const GroupGrid grid(range, bits, is_affine());
    const uint32_t bias = is_affine() ? static_cast<uint32_t>(grid.zero_point) : 1U << (bits - 1);
#pragma unroll
    for (float& x : entries.x) x = grid.steps(x);

    const int chunk = index_of(place);
    uint4* const words = codes + chunk * (bits >> 2);
    if (bits == 4) {
      words[0] = encode_words<4>(entries.x, bias);
    } else {
      words[0] = encode_words<8>(entries.x, bias);
      words[1] = encode_words<8>(entries.x + kChunk / 2, bias);
    }
    const int group = chunk >> layout_.group_shift;
    if (chunk != group << layout_.group_shift) return;
    stage.scales[group] = __float2half_rn(grid.scale);
    stage.zero_points[group] = static_cast<uint8_t>(bias);
  }

  const StateLayout& layout_;
};

// One K × V matrix of a tensor of states, by lines.
template <class Float>
struct PlainHead {
  __device__ PlainHead(const Strided<Float, 4>& states, int64_t sequence, int head, PaceAxis axis)
      : data(states.data + sequence * states.stride[0] + head * states.stride[1]),
        line_stride(axis == PaceAxis::key ? states.stride[3] : states.stride[2]),
        stride(axis == PaceAxis::key ? states.stride[2] : states.stride[3]) {}

  __device__ Float& at(int line, int along) const {
    return data[line * line_stride + along * stride];
  }

  __device__ Chunk load(const ChunkPlace& place) const {
    const Float* from = &at(place.line, place.first());
    Chunk chunk;
#pragma unroll
    for (int i = 0; i < kChunk; ++i, from += stride) chunk.x[i] = *from;
    return chunk;
  }

  __device__ void store(const ChunkPlace& place, const Chunk& chunk) const {
    Float* to = &at(place.line, place.first());
#pragma unroll
    for (int i = 0; i < kChunk; ++i, to += stride) *to = chunk.x[i];
  }

  Float* data;
  int64_t line_stride;
  int64_t stride;
};

// A block for each head of each sequence.
inline dim3 grid_of(int heads, int64_t sequences) {
  const int64_t layers = (sequences - 1) / kLongestAxis + 1;
  return {static_cast<unsigned>(heads), static_cast<unsigned>((sequences - 1) / layers + 1),
          static_cast<unsigned>(layers)};
}

// It may be past the last.
__device__ __forceinline__ int64_t block_sequence() {
  return int64_t{blockIdx.z} * gridDim.y + blockIdx.y;
}

}  // namespace assay::gpu::pace
