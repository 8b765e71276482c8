// A few lanes hold a head's row in their registers, and a whole block holds a wide one.
#include <bit>

#include "assay/gpu/layer/gated_norm.h"
#include "assay/gpu/rowwise/moments.cuh"
#include "assay/gpu/rowwise/ring.cuh"
#include "assay/gpu/rowwise/silu.cuh"
#include "assay/gpu/rowwise/totals.h"

namespace assay::gpu::layer {
namespace {

// How a block's threads share out its rows.
struct Teams {
  explicit Teams(int width)
      : lanes(width > 32 * kShare ? whole_rows(1, width).threads
                                  : std::bit_ceil<unsigned>(parts_of(width, kShare))),
        rows(lanes > 32 ? 1 : 128 / lanes),
        over_width(reciprocal(width)) {}

  Grid grid(int tokens) const { return {parts_of(tokens, rows), lanes * rows}; }

  __device__ unsigned first_row() const { return blockIdx.x * rows + threadIdx.x / lanes; }
  template <class Access>
  __device__ Share<Access> share(Access access, int width) const {
    return Share<Access>(access, width, threadIdx.x % lanes, lanes);
  }
  template <int Count>
  __device__ Run<Count> sum(Run<Count> terms, BlockSum<>& block_sum) const {
    if (lanes > 32) return block_sum(terms);
    for (int step = lanes / 2; step > 0; step /= 2)
      terms = terms +
              tabulate<Count>([&](int i) { return __shfl_xor_sync(kWholeWarp, terms.x[i], step); });
    return terms;
  }

  int lanes;  // Of a row.
  int rows;
  float over_width;
};

constexpr int kForwardDepth = 4;
// Of a team, forwards. Blocks that ran to the end would leave the faster multiprocessors idle.
constexpr int kMostRows = 2;

// A team past the last row still takes part in its warp's shuffles.
template <class Access>
__global__ void __launch_bounds__(kRowThreads, Access::kIsNarrow ? 2 : 1)
    gated_norm(Access access, const __grid_constant__ GatedNorm a,
               const __grid_constant__ Reading<2> reading, Teams teams) {
  const auto share = teams.share(access, a.width);
  const unsigned step = gridDim.x * teams.rows;
  auto rows = token_rows<kForwardDepth>(share, reading, teams.first_row(), step);
  BlockSum block_sum;
  const auto raw_weight = share.template fetch<Use::often>(a.weight);
  unsigned token = teams.first_row();
#pragma unroll 1
  for (unsigned first = blockIdx.x * teams.rows; first < a.tokens; first += step, token += step) {
    const Values gate = silu<Access>(rows.next_values()).value;
    const Values x = rows.next_values();
    const Values gated = x * share.widen(raw_weight) * gate;
    const float squares = teams.sum(Run<1>{dot(x, x)}, block_sum).x[0];
    if (token >= a.tokens) continue;
    share.store(a.out, token, gated * rms_moments(squares, 0, teams.over_width, a.epsilon).factor);
  }
}

constexpr int kBackwardDepth = 6;

template <class Access>
__global__ void __launch_bounds__(kRowThreads)
    gated_norm_backward(Access access, const __grid_constant__ GatedNormBackward a,
                        const __grid_constant__ Reading<3> reading, Teams teams, Parts parts) {
  const auto share = teams.share(access, a.width);
  const unsigned step = gridDim.x * teams.rows;
  auto rows = token_rows<kBackwardDepth>(share, reading, teams.first_row(), step);
  BlockSum block_sum;
  const auto raw_weight = share.template fetch<Use::often>(a.weight);
  Values d_weight{};
  unsigned token = teams.first_row();
#pragma unroll 1
  for (unsigned first = blockIdx.x * teams.rows; first < a.tokens; first += step, token += step) {
    const auto gate = silu<Access>(rows.next_values());
    const Values d_out = rows.next_values();
    const Values d_normed = d_out * gate.value;
    const Values g = d_normed * share.widen(raw_weight);
    const Values d_gate = d_out * gate.slope * share.widen(raw_weight);
    const Values x = rows.next_values();
    const Run<2> sums = teams.sum(Run<2>{dot(x, x), dot(g, x)}, block_sum);
    if (token >= a.tokens) continue;
    const Moments moments = rms_moments(sums.x[0], sums.x[1], teams.over_width, a.epsilon);
    share.store(a.d_x, token, moments.backward(x, g));
    const Values normed = x * moments.factor;
    share.store(a.d_gate, token, d_gate * normed);
    d_weight = d_weight + d_normed * normed;
  }
  share.store_part(parts[teams.first_row()], d_weight);
}

}  // namespace

void enqueue(const GatedNorm& a, Queue& queue) {
  if (!fits_a_block(a.width, queue)) return;
  const Teams teams(a.width);
  const auto run = [&]<class Access>(Access access) {
    Grid grid = teams.grid(a.tokens);
    grid.shared_bytes = Slots<Access>::bytes(depth_for<Access>(kForwardDepth), grid.threads);
    grid.blocks =
        std::max(resident(gated_norm<Access>, grid).blocks, parts_of(grid.blocks, kMostRows));
    start(queue, gated_norm<Access>, grid, access, a, Reading<2>(a.tokens, {a.gate, a.x}), teams);
  };
  with_access(a.type, a.width, run, a.x, a.gate, a.weight, a.out);
}

void enqueue(const GatedNormBackward& a, Queue& queue) {
  if (!fits_a_block(a.width, queue)) return;
  const Teams teams(a.width);
  const auto run = [&]<class Access>(Access access) {
    Grid grid = teams.grid(a.tokens);
    grid.shared_bytes = Slots<Access>::bytes(depth_for<Access>(kBackwardDepth), grid.threads);
    grid = resident(gated_norm_backward<Access>, grid);
    const Parts parts = take_parts(queue, grid.blocks * teams.rows, a.width);
    start(queue, gated_norm_backward<Access>, grid, access, a,
          Reading<3>(a.tokens, {a.gate, a.d_out, a.x}), teams, parts);
    add_parts(queue, a.type, {{parts, a.d_weight}});
  };
  with_access(a.type, a.width, run, a.x, a.gate, a.weight, a.d_out, a.d_x, a.d_gate);
}

}  // namespace assay::gpu::layer
