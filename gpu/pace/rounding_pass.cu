// The chunked forward pass, with the state rounded in its registers between some of the chunks.
#include <algorithm>

#include "assay/gpu/delta/hopper/pass.cuh"
#include "assay/gpu/pace/grid.cuh"
#include "assay/gpu/pace/kernels.h"

namespace assay::gpu::pace {
namespace {

struct RoundAtIntervals {
  // The state is transposed. Four lanes share two of its columns, and each block has 16 of its
  // rows.
  template <int Blocks>
  __device__ void operator()(hopper::Accumulator (&state)[Blocks], int chunks_done,
                             const hopper::Work& work) const {
    if (chunks_done % interval_chunks != 0 || chunks_done == work.chunks) return;
    const int bits =
        format.wide != nullptr && format.wide[work.head] ? format.wide_bits : format.bits;
    constexpr int kParts = Blocks / 2;  // Of 32 rows, which is the least group.
#pragma unroll
    for (int column = 0; column < 2; ++column) {
      const auto for_each_entry = [&](int part, auto visit) {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          float2& pair = state[2 * part + i / 2].quarter[column + i % 2 * 2];
          visit(pair.x);
          visit(pair.y);
        }
      };
      Range ranges[kParts];
#pragma unroll
      for (int part = 0; part < kParts; ++part)
        for_each_entry(part, [&](float x) { ranges[part].add(x); });
#pragma unroll
      for (int apart = 1; apart < min(kParts, 4); apart *= 2) {
#pragma unroll
        for (int part = 0; part < kParts; ++part) {
          if (32 * apart < format.group) ranges[part].add(ranges[part ^ apart]);
        }
      }
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
        ranges[part].add_lane(1);
        ranges[part].add_lane(2);
        const GroupGrid grid(ranges[part], bits, format.grid == PaceGrid::affine);
        for_each_entry(part, [&](float& x) { x = grid.rounded(x); });
      }
    }
  }

  PaceFormat format;
  int interval_chunks;
};

}  // namespace

cudaError_t launch_rounding_pass(const DeltaPrefill& a, const PaceFormat& format, int64_t interval,
                                 cudaStream_t stream) {
  using namespace hopper;
  Parameters p{};
  p.arguments = a;
  const RoundAtIntervals round{
      format, static_cast<int>(std::min(interval, a.tokens + kChunkRows) / kChunkRows)};
  // The sizes for a pass with no queries are those with one choice of tokens to a chunk.
  return with_sizes<false>(a, [&](auto element, auto key_dim, auto) {
    return launch_as<Config<Pass::outputs, decltype(element), key_dim.value, kChunkRows>>(p, stream,
                                                                                          round);
  });
}

}  // namespace assay::gpu::pace
