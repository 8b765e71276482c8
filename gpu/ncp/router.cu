// The gradient of a router's W₁: over tokens, the sum of its input times what the notes hold.
//
// It runs on tensor cores in tf32, which holds a 16-bit number in one part.
#include "assay/gpu/ncp/router.cuh"
#include "assay/gpu/ncp/tf32.cuh"

namespace assay::gpu::ncp {
namespace {

// A warp takes 8 tokens of 64 columns at a time, for 16 rows of W₁. Four lanes have the same
// columns, and each of them two tokens.
constexpr int kCount = 8;
constexpr int kStep = 8;
constexpr int kRows = 16;
constexpr int kWarps = 8;
constexpr int kColumns = 8 * kCount * kWarps;
constexpr int kDepth = 8;
constexpr int kStaged = 128;  // Tokens whose notes a block holds at a time.

// As each lane needs them.
struct Notes {
  // By the whole block. Tokens from `end` on count as 0.
  __device__ void stage(const float* d_inner, int64_t first, int end) {
    __syncthreads();
#pragma unroll 8
    for (int i = threadIdx.x; i < kStaged * kRows; i += 32 * kWarps) {
      const int token = i / kRows;
      const int row = i % kRows;
      const Split<1> note(
          {first + token < end ? d_inner[(first + token) * kMostSources + row] : 0});
      const int owner = row % 8 * 4 + token % 4;
      const int place = row / 8 + token % kStep / 4 * 2;
      (&high[token / kStep][owner].x)[place] = note.high.x[0];
      (&low[token / kStep][owner].x)[place] = note.low.x[0];
    }
    __syncthreads();
  }

  float4 high[kStaged / kStep][32];
  float4 low[kStaged / kStep][32];
};

// Blocks that read the same tokens are adjacent, so that L2 serves all but the first.
template <class Access>
__global__ void __launch_bounds__(32 * kWarps, 2)
    ncp_w1_gradient(Access access, Input<2> input, int tokens, const float* d_inner, Parts parts) {
  __shared__ Notes notes;
  using Places = Slots<Access, kCount>;
  const int bands = parts_of(parts.rows, kRows);
  const int pieces = parts_of(parts.columns, kColumns);
  const int first_row = blockIdx.x % bands * kRows;
  const int part = blockIdx.x / bands / pieces;
  const auto share_of = [&](int group, int width) {
    const int warp = blockIdx.x / bands % pieces * kWarps + threadIdx.x / 32;
    return Share<Access, kCount>(access, width, group, 8, warp * 8 * kCount);
  };
  const int begin = int64_t{tokens} * part / parts.count;
  const int end = int64_t{tokens} * (part + 1) / parts.count;
  // Adjacent lanes copy adjacent words, which is not how the tensor cores want them. The copies are
  // shuffled so that reading them back meets no bank twice.
  const int copier = lane() % 4 * 8 + (lane() / 4 ^ lane() % 4 * 2);
  auto rows = ring_of<Places, depth_for<Access>(kDepth)>(
      [&, token = 0U + begin + lane() / 8](int slot) mutable {
        const auto share = share_of(lane() % 8 ^ lane() / 8 * 2, token < end ? parts.columns : 0);
        Places::start_copy(slot, share, share.row(input, min(token, end - 1)));
        token += 4;
      });
  Run<4> sums[kCount] = {};
  for (int64_t first = begin; first < end; first += kStaged) {
    notes.stage(d_inner + first_row, first, end);
    const int steps = parts_of(min(end - first, int64_t{kStaged}), kStep);
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      const Run<kCount> x = Places::Own::widen(rows.next_of(copier));
      const Run<kCount> y = Places::Own::widen(rows.next_of(copier));
      Split<4> note;
      note.high = WideAccess<float>::load<4>({&notes.high[step][lane()]});
      note.low = WideAccess<float>::load<4>({&notes.low[step][lane()]});
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        const Run<2> pair{x.x[i], y.x[i]};
        if constexpr (Access::kIsNarrow) {
          multiply_add(note.low, pair, sums[i]);
          multiply_add(note.high, pair, sums[i]);
        } else {
          Run<4> term{};
          multiply_add(note, Split<2>(pair), term);
          sums[i] = sums[i] + term;
        }
      }
    }
  }
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    const int row = first_row + lane() / 4 + k / 2 * 8;
    share_of(lane() % 4 * 2 + k % 2, row < parts.rows ? parts.columns : 0)
        .store_part(parts[part] + int64_t{row} * parts.columns,
                    tabulate<kCount>([&](int i) { return sums[i].x[k]; }));
  }
}

}  // namespace

Parts w1_gradient(const Route& a, const Input<2>& input, const RouterNotes& notes, Queue& queue) {
  Parts parts{};
  const auto run = [&]<class Access>(Access access) {
    const auto kernel = ncp_w1_gradient<Access>;
    Grid grid{INT_MAX, 32 * kWarps,
              Slots<Access, kCount>::bytes(depth_for<Access>(kDepth), 32 * kWarps)};
    const int64_t each = parts_of(a.sources.count, kRows) * parts_of(a.width, kColumns);
    const int64_t splits = std::max<int64_t>(resident(kernel, grid).blocks / each, 1);
    parts = take_parts(queue, std::min(splits, parts_of(a.tokens, 4 * kStep)), a.width,
                       a.sources.count);
    grid.blocks = parts.count * each;
    start(queue, kernel, grid, access, input, a.tokens, notes.d_inner, parts);
  };
  with_access(a.type, a.width, run, input);
  return parts;
}

}  // namespace assay::gpu::ncp
