// A block takes a row of logits, with a running softmax in each thread.
//
// Without saved sums, the gradient needs the row twice, so it waits in shared memory. One block
// that filled a multiprocessor with it would load and store in turns. On Hopper a cluster of blocks
// shares the row instead, and those of two rows run side by side.
#include "assay/gpu/ncp/logit_rows.h"

#include <cfloat>

#if __CUDA_ARCH__ >= 900
#include "assay/gpu/hopper/cluster.cuh"
#endif
#include "assay/gpu/rowwise/block_sum.cuh"
#include "assay/gpu/rowwise/ring.cuh"

namespace assay::gpu::ncp {
namespace {

constexpr int kThreads = 512;
constexpr int kResidentBlocks = 2;
constexpr int kPrefetchedBytes = 64 << 10;  // By each multiprocessor.
constexpr int kWarpColumns = 32 * kShare;
constexpr int kPiece = kThreads * kShare;
template <class Access>
constexpr int kDepth = depth_for<Access>(3);

// How a row is shared out.
struct Cut {
  int blocks;
  int columns;  // The most that one block has.
  int slots;    // For pieces, in each block's shared memory.
  // While a block stores, it sends for so many columns of the row that will start in its place.
  int prefetched = 0;
  int rows_at_once = 0;
};

// Σ exp(x − top)
struct SoftSum {
  __device__ void raise_to(float new_top) {
    total *= fading_exp(top - new_top);
    top = new_top;
  }
  template <int Count>
  __device__ Run<Count> faded(const Run<Count>& x) const {
    return tabulate<Count>([&](int i) { return fading_exp(x.x[i] - top); });
  }

  template <int Count>
  __device__ void add(const Run<Count>& x) {
    raise_to(fmaxf(top, largest(x)));
    total += sum(faded(x));
  }

  float top;
  float total;
};

// The top is finite, so that a masked logit less it is no NaN.
__device__ SoftSum no_terms() { return {-FLT_MAX, 0}; }

__device__ SoftSum over_block(SoftSum own) {
  __shared__ float tops[kThreads / 32];
  BlockSum block_sum;
  tops[threadIdx.x / 32] = largest_over_lanes(own.top);
  __syncthreads();
  own.raise_to(largest_over_lanes(tops[lane() % (kThreads / 32)]));
  own.total = block_sum(own.total);
  return own;
}

// A kernel has one of these. Before Hopper a row has one block.
class ClusterSum {
 public:
#if __CUDA_ARCH__ >= 900
  __device__ explicit ClusterSum(int blocks) : blocks_(blocks) {
    if (blocks_ > 1) memory().open();
  }

  __device__ SoftSum operator()(SoftSum own) const {
    if (blocks_ == 1) return own;
    const float2* const all = memory().exchange({own.top, own.total});
    own = lane() < blocks_ ? SoftSum{all[lane()].x, all[lane()].y} : no_terms();
    own.raise_to(largest_over_lanes(own.top));
    return {own.top, sum_over_lanes<32>(own.total)};
  }

 private:
  __device__ static hopper::ClusterExchange<kLargestCluster>& memory() {
    __shared__ hopper::ClusterExchange<kLargestCluster> of_block;
    return of_block;
  }

  int blocks_;
#else
  __device__ explicit ClusterSum(int /*blocks*/) {}
  __device__ SoftSum operator()(SoftSum own) const { return own; }
#endif
};

// A block's part of a row. A row is whole aligned words in the middle, and a few single elements at
// its two edges, which go to its first block.
template <class Access>
class Stretch {
 public:
  __device__ Stretch(Access access, const LogitRows& rows, const Cut& cut)
      : access_(access),
        rows_(rows),
        slots_(cut.slots),
        row_(blockIdx.x / cut.blocks),
        rank_(blockIdx.x % cut.blocks),
        logits_(slice(rows.logits, row_, access.size())) {
    const int off = reinterpret_cast<uintptr_t>(logits_.data) / access.size() % Access::kLength;
    lead_ = min((Access::kLength - off) % Access::kLength, rows.vocabulary);
    middle_ = (rows.vocabulary - lead_) / Access::kLength * Access::kLength;
    const int before = min(rank_ * cut.columns, middle_);
    first_ = lead_ + before;
    columns_ = min(cut.columns, middle_ - before);
  }

  __device__ int row() const { return row_; }
  // kNoTarget counts as an edge.
  __device__ bool has(int column) const {
    const bool is_edge = column < lead_ || column >= lead_ + middle_;
    return is_edge ? rank_ == 0 : column >= first_ && column < first_ + columns_;
  }
  __device__ float at(int column) const {
    return load_float(logits_.data, rows_.type, column * logits_.stride[0]);
  }

  // This thread's. The last pieces stay in the slots.
  __device__ SoftSum soft_sum() const {
    const int count = pieces_count();
    auto pieces = first_pieces(count);
    SoftSum own = no_terms();
    const float single = has_edge() ? at(edge()) : -INFINITY;
#pragma unroll 1
    for (int piece = 0; piece < count; ++piece) {
      const Values x = pieces.next_values();
      if (piece + 1 < count) {
        own.add(x);
      } else {
        own.add(tabulate<kShare>(
            [&](int i) { return share(access_, piece).has(i) ? x.x[i] : -INFINITY; }));
      }
    }
    own.add(Run<2>{single, -INFINITY});
    return own;
  }

  template <class Out>
  __device__ void write_softmax(Out out, bool follows_soft_sum, const SoftSum& sums,
                                float factor) const {
    const float single = has_edge() ? at(edge()) : 0;
    const int count = pieces_count();
    const int unheld = follows_soft_sum ? max(count - slots_, 0) : count;
#pragma unroll 1
    for (int piece = unheld, slot = unheld % slots_; piece < count; ++piece) {
      write_piece(out, piece, sums.faded(Share<Access>::widen(Slots<Access>::get(slot))) * factor);
      slot = slot + 1 == slots_ ? 0 : slot + 1;
    }
    auto pieces = first_pieces(unheld);
#pragma unroll 1
    for (int piece = 0; piece < unheld; ++piece)
      write_piece(out, piece, sums.faded(pieces.next_values()) * factor);
    if (has_edge()) write_one(edge(), fading_exp(single - sums.top) * factor);
  }

  // The first columns of a later row's stretch, to L2.
  __device__ void prefetch(int rows_on, int columns) const {
    constexpr int kLineBytes = 128;
    const Input<1> later = own_part(slice(rows_.logits, row_ + rows_on, access_.size()), access_);
    const int bytes = min(columns, columns_) * access_.size();
    for (int i = threadIdx.x * kLineBytes; i < bytes; i += kThreads * kLineBytes)
      asm volatile("prefetch.global.L2 [%0];" ::"l"(static_cast<const char*>(later.data) + i));
  }

  template <class Out>
  __device__ void write_zeros(Out out) const {
    for (int piece = 0; piece < pieces_count(); ++piece) write_piece(out, piece, {});
    if (has_edge()) write_one(edge(), 0);
  }

  __device__ void write_one(int column, float value) const {
    const Output<2>& to = rows_.gradients;
    store_float(to.data, rows_.gradient_type, row_ * to.stride[0] + column * to.stride[1], value);
  }

 private:
  // Those in which this warp has a column.
  __device__ int pieces_count() const {
    return (columns_ - static_cast<int>(threadIdx.x) / 32 * kWarpColumns + kPiece - 1) / kPiece;
  }
  __device__ auto first_pieces(int count) const {
    return ring_of<Slots<Access>, kDepth<Access>>(
        [this, count, piece = 0](int slot) mutable {
          if (piece < count)
            Slots<Access>::start_copy(slot, share(access_, piece++), own_part(logits_, access_));
        },
        slots_);
  }

  // This thread's single element.
  __device__ int edge() const { return threadIdx.x + (threadIdx.x < lead_ ? 0 : middle_); }
  __device__ bool has_edge() const { return rank_ == 0 && edge() < rows_.vocabulary; }

  template <class Any>
  __device__ Share<Any> share(Any access, int piece) const {
    return Share<Any>(access, columns_, piece * kPiece);
  }
  template <class Void, class Any>
  __device__ Strided<Void, 1> own_part(const Strided<Void, 1>& row, Any access) const {
    return from_column(row, first_, access.size());
  }
  template <class Out>
  __device__ void write_piece(Out out, int piece, const Values& values) const {
    share(out, piece).store(own_part(slice(rows_.gradients, row_, out.size()), out), values);
  }

  Access access_;
  const LogitRows& rows_;
  int slots_;
  int row_;
  int rank_;
  Input<1> logits_;
  int lead_;
  int middle_;
  int first_;
  int columns_;
};

template <class Access, class Out>
__global__ void __launch_bounds__(kThreads, kResidentBlocks)
    ncp_cross_entropy(Access access, Out out, const __grid_constant__ LogitRows rows, Cut cut) {
  const Stretch<Access> stretch(access, rows, cut);
  const int row = stretch.row();
  const int target = rows.targets[row];
  const bool has_gradients = rows.gradients.data != nullptr;
  auto* const saved = reinterpret_cast<SoftSum*>(rows.row_sums);
  // Only the block that writes the target's gradient reads its logit, which that may replace.
  const bool has_target = threadIdx.x == 0 && stretch.has(target);
  const auto record = [&](float loss, const SoftSum& sums) {
    if (!has_target) return;
    rows.losses[row] = loss;
    if (!has_gradients && saved != nullptr) saved[row] = sums;
  };
  if (target == kNoTarget) {
    record(0, {0, 0});
    if (has_gradients) stretch.write_zeros(out);
    return;
  }
  const float logit = has_target ? stretch.at(target) : 0;
  const float scale = has_gradients ? *rows.scale : 0;
  const bool next_counts = cut.prefetched > 0 && row < rows.tokens - cut.rows_at_once &&
                           rows.targets[row + cut.rows_at_once] != kNoTarget;
  const bool has_sums = has_gradients && saved != nullptr;
  const ClusterSum over_cluster(cut.blocks);
  const SoftSum sums = has_sums ? saved[row] : over_cluster(over_block(stretch.soft_sum()));
  record(logf(sums.total) + (sums.top - logit), sums);
  if (!has_gradients) return;
  if (next_counts) stretch.prefetch(cut.rows_at_once, cut.prefetched);
  // The gradients may replace the logits.
  __syncthreads();
  stretch.write_softmax(out, !has_sums, sums, scale / sums.total);
  __syncthreads();
  if (has_target)
    stretch.write_one(target, (fading_exp(logit - sums.top) / sums.total - 1) * scale);
}

template <class Access>
Cut cut_for(const LogitRows& rows) {
  Cut cut{1, rows.vocabulary, kDepth<Access>};
  if (rows.gradients.data == nullptr || rows.row_sums != nullptr) return cut;
  const auto slots_with = [](int blocks) {
    constexpr int kOtherUses = kDriverSharedBytes + (1 << 10);
    return kDepth<Access> +
           spare_slots(Slots<Access>::bytes(1, kThreads), kDepth<Access>, kOtherUses, blocks);
  };
  const int shared_slots = slots_with(kResidentBlocks);
  if (is_hopper())
    cut.blocks = std::min<int>(parts_of(rows.vocabulary, shared_slots * kPiece), kLargestCluster);
  // A larger cluster costs more than it gains on a row that one block can hold.
  if (cut.blocks > 2 && rows.vocabulary <= slots_with(1) * kPiece) cut.blocks = 1;
  cut.columns = parts_of(rows.vocabulary, cut.blocks * kWarpColumns) * kWarpColumns;
  cut.slots = std::clamp<int>(parts_of(cut.columns, kPiece), kDepth<Access>, slots_with(1));
  const int side_by_side = cut.slots <= shared_slots ? kResidentBlocks : 1;
  cut.rows_at_once = multiprocessors() * side_by_side / cut.blocks;
  if (rows.logits.stride[1] == 1)
    cut.prefetched = kPrefetchedBytes / side_by_side / size_of(rows.type);
  return cut;
}

// Whether each row of both is adjacent elements, and as far from alignment in one as in the other.
bool go_together(const Input<2>& logits, const Output<2>& gradients, int size) {
  if (logits.stride[1] != 1) return false;
  if (gradients.data == nullptr) return true;
  const uintptr_t apart =
      reinterpret_cast<uintptr_t>(logits.data) - reinterpret_cast<uintptr_t>(gradients.data);
  return gradients.stride[1] == 1 && apart % 16 == 0 &&
         (logits.stride[0] - gradients.stride[0]) * size % 16 == 0;
}

}  // namespace

void score_rows(const LogitRows& rows, Queue& queue) {
  const auto run = [&]<class Access, class Out>(Access access, Out out) {
    const Cut cut = cut_for<Access>(rows);
    start(queue, ncp_cross_entropy<Access, Out>,
          {int64_t{rows.tokens} * cut.blocks, kThreads, Slots<Access>::bytes(cut.slots, kThreads),
           cut.blocks},
          access, out, rows, cut);
  };
  with_element(rows.gradient_type, [&]<class Element>(Element) {
    if (rows.type != rows.gradient_type) return run(Aligned<float>{}, Aligned<Element, 4>{});
    if (go_together(rows.logits, rows.gradients, size_of(rows.type)))
      return run(Aligned<Element>{}, Aligned<Element>{});
    run(Scattered{rows.type}, Scattered{rows.type});
  });
}

}  // namespace assay::gpu::ncp
