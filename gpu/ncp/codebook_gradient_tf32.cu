// The mixture's gradient of an fp32 codebook: weightsᵀ · d_predicted. Its terms are concepts, which
// the tensor cores want adjacent, so d_predicted is transposed on its way through the registers.
#include "assay/gpu/ncp/tf32_rows.cuh"

namespace assay::gpu::ncp::tf32 {
namespace {

constexpr int kThreads = 2 * kGroupThreads;
constexpr int kLanes = kThreads / kTileTerms;  // That share a concept.
constexpr int kDepth = 6;

using Places = Slots<Access, kSide / kLanes>;

// 32 concepts. Element i of a concept's lane l makes column 8·i + l of the product, so that a warp
// writes to every bank.
struct Stage {
  __device__ void fill(const Values& own_weights, const Values& upstream) {
    const int term = threadIdx.x / kLanes;
    share_of<kLanes>(kSide).store_part(weights[term], own_weights);
    const Split<kShare> parts(upstream);
#pragma unroll
    for (int i = 0; i < kShare; ++i) {
      element(high, kLanes * i + lane() % kLanes, term) = parts.high.x[i];
      element(low, kLanes * i + lane() % kLanes, term) = parts.low.x[i];
    }
    fence_async_proxy();
  }

  // This warp's 16 codewords.
  __device__ auto left() const {
    return SplitFragments<kTileSteps>([&](int step, int q) {
      return weights[8 * step + q / 2 * 4 + lane() % 4][threadIdx.x / 32 * 16 + fragment_row(q)];
    });
  }

  TermTile high;
  TermTile low;
  float weights[kTileTerms][kSide + 8];  // The padding puts an operand's terms on other banks.
};

struct Memory {
  Places::Raw slots[kDepth][kThreads];
  Stage stages[2];
};

__device__ __forceinline__ void store_sums(const Segmented& a, float* part,
                                           const RowAccumulator& sums) {
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    const int row = threadIdx.x / 32 * 16 + fragment_row(k / 2);
    const Share<Access> share({}, row < a.codewords ? a.channels : 0, fragment_column(0) + k % 2,
                              kLanes);
    share.store_part(part + row * a.channels, tabulate<kShare>([&](int i) {
                       const float2 pair = sums[i / 2].quarter[i % 2 * 2 + k / 2];
                       return k % 2 == 0 ? pair.x : pair.y;
                     }));
  }
}

// Each group has 64 codewords. One stage is filled while the other is multiplied.
__global__ void __launch_bounds__(kThreads, 1)
    ncp_codebook_gradient_tf32(const __grid_constant__ MixtureInputs a,
                               const __grid_constant__ Input<3> d_predicted, Parts parts) {
  Memory& memory = block_memory<Memory>();
  const Turns turns(a, kTileTerms);
  auto rows = ring_of<Places, kDepth>([&, i = 0](int slot) mutable {
    const int64_t row = turns.row(i / 2) + threadIdx.x / kLanes;
    const bool is_logits = i++ % 2 == 0;
    Places::start_copy(slot,
                       share_of<kLanes>(is_logits ? a.codewords : a.channels, row < a.concepts),
                       row_of(is_logits ? a.logits : d_predicted, row, turns.segment));
  });
  const auto fill = [&](int turn) {
    Values weights = rows.next_values();
    if (!a.raw) weights = softmax(weights, a.codewords);
    memory.stages[turn % 2].fill(weights, rows.next_values());
  };
  fill(0);
  RowAccumulator sums{};
#pragma unroll 1
  for (int turn = 0; turn < turns.count; ++turn) {
    __syncthreads();
    const Stage& stage = memory.stages[turn % 2];
    auto left = stage.left();
    RowAccumulator products;
    left.start_products(products, &stage.high, &stage.low);
    fill(turn + 1);
    left.wait(products);
#pragma unroll
    for (int block = 0; block < kBlocks; ++block) sums[block] = sums[block] + products[block];
  }
  store_sums(a, parts[turns.part] + int64_t{turns.segment} * a.codewords * a.channels, sums);
}

}  // namespace

Parts codebook_gradient(const MixtureBackward& a, Queue& queue) {
  const Parts parts = take_codebooks(a, parts_for(a, kTileTerms), queue);
  start(queue, ncp_codebook_gradient_tf32, {parts.count * a.segments, kThreads, sizeof(Memory)}, a,
        by_segments(a, a.d_predicted), parts);
  return parts;
}

}  // namespace assay::gpu::ncp::tf32
