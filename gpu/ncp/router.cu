// The gradients of a router's weights, which are sums over tokens of products of its notes.
#include "assay/gpu/ncp/router.cuh"
#include "assay/gpu/ncp/totals.h"

namespace assay::gpu::ncp {
namespace {

constexpr int kCount = 8;
constexpr int kRows = 8;  // Of W₁, for one block.
constexpr int kDepth = 8;
constexpr int kStaged = 256;  // Tokens whose notes a block holds at a time.

// Blocks that read the same tokens are adjacent, so that L2 serves all but the first.
template <class Access>
__global__ void __launch_bounds__(256, 2)
    ncp_w1_gradient(Access access, Input<2> input, int tokens, const float* d_inner,
                    Pieces<kCount> pieces, Parts parts) {
  __shared__ __align__(16) float notes[kStaged][kRows];
  const auto share = pieces.share(access);
  const int bands = parts_of(parts.rows, kRows);
  const int first_row = pieces.row() % bands * kRows;
  const int part = pieces.row() / bands;
  const int begin = int64_t{tokens} * part / parts.count;
  const int end = int64_t{tokens} * (part + 1) / parts.count;
  using Places = Slots<Access, kCount>;
  auto rows = ring_of<Places, depth_for<Access>(kDepth)>([&, token = begin](int slot) mutable {
    if (token < end) Places::start_copy(slot, share, share.row(input, token++));
  });
  Run<kCount> sums[kRows] = {};
  for (int64_t first = begin; first < end; first += kStaged) {
    const int count = min(end - first, int64_t{kStaged});
    __syncthreads();
#pragma unroll 8
    for (int i = threadIdx.x; i < count * kRows; i += blockDim.x)
      notes[i / kRows][i % kRows] =
          d_inner[(first + i / kRows) * kMostSources + first_row + i % kRows];
    __syncthreads();
#pragma unroll 2
    for (int turn = 0; turn < count; ++turn) {
      const Run<kCount> x = rows.next_values();
      const Run<kRows> note = WideAccess<float>::load<kRows>({notes[turn]});
#pragma unroll
      for (int i = 0; i < kRows; ++i) sums[i] = sums[i] + x * note.x[i];
    }
  }
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    if (first_row + i < parts.rows)
      share.store_part(parts[part] + int64_t{first_row + i} * parts.columns, sums[i]);
  }
}

// Warp i takes row i of W₂, and of the bias.
__global__ void __launch_bounds__(32 * kMostSources)
    ncp_w2_gradient(RouterNotes notes, int tokens, Parts w2, Parts bias) {
  const int row = threadIdx.x / 32;
  float d_w2 = 0;
  float d_bias = 0;
#pragma unroll 8
  for (int64_t token = blockIdx.x; token < tokens; token += gridDim.x) {
    const float d_score = notes.d_scores[token * kMostSources + row];
    d_w2 += d_score * notes.hidden[token * kMostSources + lane()];
    d_bias += d_score;
  }
  if (lane() < w2.columns) w2[blockIdx.x][row * w2.columns + lane()] = d_w2;
  if (lane() == 0) bias[blockIdx.x][row] = d_bias;
}

}  // namespace

void add_router_gradients(const Route& a, const Input<2>& input, const RouterNotes& notes,
                          const RouterGradients& gradients, Queue& queue) {
  const int count = a.sources.count;
  const Grid small = resident(ncp_w2_gradient, {parts_of(a.tokens, 16), 32 * count});
  const Parts w2 = take_parts(queue, small.blocks, count, count);
  const Parts bias = take_parts(queue, small.blocks, count);
  start(queue, ncp_w2_gradient, small, notes, a.tokens, w2, bias);
  add_parts(queue, w2, a.type, gradients.w2);
  if (gradients.bias.data != nullptr) add_parts(queue, bias, a.type, gradients.bias);

  const Pieces<kCount> pieces(a.width);
  const int64_t bands = parts_of(count, kRows);
  const auto run = [&]<class Access>(Access access) {
    Grid grid = pieces.grid(INT_MAX);
    grid.shared_bytes = Slots<Access, kCount>::bytes(depth_for<Access>(kDepth), grid.threads);
    const int64_t each = bands * pieces.count;
    const int64_t splits =
        std::max<int64_t>(resident(ncp_w1_gradient<Access>, grid).blocks / each, 1);
    const Parts w1 = take_parts(queue, std::min(splits, parts_of(a.tokens, 16)), a.width, count);
    grid.blocks = w1.count * each;
    start(queue, ncp_w1_gradient<Access>, grid, access, input, a.tokens, notes.d_inner, pieces, w1);
    add_parts(queue, w1, a.type, gradients.w1);
  };
  with_access(a.type, a.width, run, input);
}

}  // namespace assay::gpu::ncp
