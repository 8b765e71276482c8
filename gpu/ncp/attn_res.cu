// A block takes a token. Forwards it keeps a running softmax. Backwards every source is needed
// again once all have been seen, so they wait in shared memory.
#include "assay/gpu/ncp/router.cuh"
#include "assay/gpu/rowwise/totals.h"

namespace assay::gpu::ncp {
namespace {

constexpr int kDepth = 3;
// Bytes that a multiprocessor's blocks can leave to L2. Beyond it, half as many blocks keep more.
constexpr size_t kMostReadAgain = 120 << 10;

template <class Access>
__global__ void __maxnreg__(80)
    ncp_attn_res(Access access, const __grid_constant__ AttnRes a,
                 const __grid_constant__ RouteReading reading, float over_width) {
  const Share<Access> share(access, a.width);
  auto rows = token_rows<kDepth>(share, reading);
  BlockSum block_sum;
  const Values query = share.weights(a.query);
#pragma unroll 1
  for (unsigned token = blockIdx.x; token < a.tokens; token += gridDim.x) {
    Values mixture{};
    float top = -INFINITY;
    float total = 0;
#pragma unroll 1
    for (int j = 0; j < a.sources.count; ++j) {
      const Values x = rows.next_values();
      const Run<2> sums = block_sum(Run<2>{dot(x, x), dot(query, x)});
      const float score = sums.x[1] * rms_moments(sums.x[0], 0, over_width).factor;
      const float faded = expf(-fabsf(score - top));
      if (score > top) {
        mixture = mixture * faded + x;
        total = total * faded + 1;
        top = score;
      } else {
        mixture = mixture + x * faded;
        total += faded;
      }
    }
    share.store(a.out, token, mixture * (1 / total));
  }
}

// Sources from `kept` on find no room. They are read again at once, while L2 still has them.
template <class Access, int Depth>
__global__ void __launch_bounds__(kRowThreads)
    ncp_attn_res_backward(Access access, const __grid_constant__ AttnResBackward a,
                          const __grid_constant__ RouteReading reading, float over_width, int kept,
                          Parts query_parts) {
  constexpr int kFirstKept = depth_for<Access>(Depth);
  __shared__ WarpParts<4 * kMostSources> parts;
  const Share<Access> share(access, a.width);
  auto rows = token_rows<Depth>(share, reading);
  parts.clear();
  const int count = a.sources.count;
  const Values query = share.weights(a.query);
  Values d_query{};
#pragma unroll 1
  for (unsigned token = blockIdx.x; token < a.tokens; token += gridDim.x) {
    const SourceGradients d_sources(share, a.d_sources, token);
    const Values d_out = rows.next_values();
#pragma unroll 1
    for (int j = 0; j < count; ++j) {
      const auto raw = rows.next();
      if (j < kept) Slots<Access>::put(kFirstKept + j, raw);
      const Values x = share.widen(raw);
      parts.put(4 * j, Run<4>{dot(x, x), dot(query, x), dot(d_out, x), 0});
    }
    __syncthreads();
    const Run<3> sums =
        tabulate<3>([&](int i) { return parts.total(4 * min(lane(), count - 1) + i); });
    __syncthreads();
    const Moments moments = rms_moments(sums.x[0], sums.x[1], over_width);
    const float weight = softmax_over_lanes(sums.x[1] * moments.factor, count);
    const float d_product = softmax_backward(weight, sums.x[2]) * moments.factor;
    // The kept ones come last, so the next token's first rows are on their way meanwhile.
#pragma unroll 1
    for (int j = count - 1; j >= 0; --j) {
      const Values x = share.widen(j < kept ? Slots<Access>::get(kFirstKept + j) : rows.next());
      const Values across = query - x * from_lane(moments.along * moments.factor, j);
      const float size = from_lane(d_product, j);
      d_sources.store(j, d_out * from_lane(weight, j) + across * size);
      d_query = d_query + x * size;
    }
  }
  share.store_part(query_parts[blockIdx.x], d_query);
}

// With so many blocks on a multiprocessor.
template <class Access, int Depth>
int kept_sources(const Route& a, int blocks) {
  constexpr int kOtherUses = 12 << 10;
  const size_t slot_bytes = Slots<Access>::bytes(1, whole_rows(a.tokens, a.width).threads);
  return std::min(a.sources.count,
                  spare_slots(slot_bytes, depth_for<Access>(Depth), kOtherUses, blocks));
}

template <int Depth, class Access>
void start_backward(Access access, const AttnResBackward& a, int blocks, Queue& queue) {
  const auto kernel = ncp_attn_res_backward<Access, Depth>;
  const int kept = kept_sources<Access, Depth>(a, blocks);
  RouteReading reading = reading_of(a, {a.d_out}, a.sources.count);
  for (int j = a.sources.count - 1; j >= kept; --j) reading.add(source_of(a, j));
  const Grid grid = token_grid<Depth, Access>(kernel, a.tokens, a.width, kept);
  const Parts parts = take_parts(queue, grid.blocks, a.width);
  start(queue, kernel, grid, access, a, reading, reciprocal(a.width), kept, parts);
  add_parts(queue, a.type, {{parts, a.d_query}});
}

}  // namespace

void enqueue(const AttnRes& a, Queue& queue) {
  if (!fits_a_block(a, queue)) return;
  const auto run = [&]<class Access>(Access access) {
    const auto kernel = ncp_attn_res<Access>;
    start(queue, kernel, token_grid<kDepth, Access>(kernel, a.tokens, a.width), access, a,
          reading_of(a, {}, a.sources.count), reciprocal(a.width));
  };
  with_access(a.type, a.width, run, any_source(a), a.query, a.out);
}

void enqueue(const AttnResBackward& a, Queue& queue) {
  if (!fits_a_block(a, queue)) return;
  const auto run = [&]<class Access>(Access access) {
    const int threads = whole_rows(a.tokens, a.width).threads;
    // As many blocks as the registers allow, up to four.
    const int blocks = std::min(kRowThreads / threads, 4);
    const size_t read_again = Slots<Access>::bytes(
        a.sources.count - kept_sources<Access, kDepth>(a, blocks), blocks * threads);
    if (blocks > 1 && read_again > kMostReadAgain) {
      start_backward<2 * kDepth>(access, a, blocks / 2, queue);
    } else {
      start_backward<kDepth>(access, a, blocks, queue);
    }
  };
  with_access(a.type, a.width, run, any_source(a), a.query, a.d_out, a.d_sources);
}

}  // namespace assay::gpu::ncp
