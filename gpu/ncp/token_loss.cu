// A block takes a row of logits, with a running softmax in each thread.
#include "assay/gpu/ncp/token_loss.h"

#include <cfloat>

#include "assay/gpu/ncp/blas.h"
#include "assay/gpu/ncp/block_sum.cuh"
#include "assay/gpu/ncp/documents.cuh"
#include "assay/gpu/ncp/ring.cuh"
#include "assay/gpu/ncp/totals.h"

namespace assay::gpu::ncp {
namespace {

constexpr int64_t kIgnored = -100;
constexpr int kNoTarget = -1;
constexpr int kThreads = 512;
constexpr int kPiece = kThreads * kShare;
constexpr int kDepth = 3;
// Lifts the head's probabilities clear of fp16's underflow. The products take it out again.
constexpr float kLift = 0x1p14F;

struct Scales {
  double over_count;
  float gradient;  // d_loss over the count.
  float lowered;   // That, over kLift.
  float lift;
  float zero;
  float one;
};

// One block.
__global__ void __launch_bounds__(kThreads)
    ncp_find_targets(const __grid_constant__ TokenLoss a, int* __restrict__ targets,
                     Scales* scales) {
  __shared__ int count;
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  int own = 0;
  bool is_bad = false;
  const auto row_of = [](int turn) { return turn * kThreads + static_cast<int>(threadIdx.x); };
  const auto label_of = [&](int turn) {
    return a.labels
        .data[min(int64_t{row_of(turn)} + a.ahead, a.tokens - int64_t{1}) * a.labels.stride[0]];
  };
  for_each_fetched<16>(parts_of(a.tokens - static_cast<int>(threadIdx.x), kThreads), label_of,
                       [&](int turn, int64_t label) {
                         const int row = row_of(turn);
                         const bool counts =
                             a.ahead < document_of(a.documents, row, a.tokens).end - row &&
                             label != kIgnored;
                         const bool is_token = label >= 0 && label < a.vocabulary;
                         targets[row] = counts && is_token ? static_cast<int>(label) : kNoTarget;
                         own += counts ? 1 : 0;
                         is_bad |= counts && !is_token;
                       });
  atomicAdd(&count, own);
  const bool any_is_bad = __syncthreads_or(is_bad);
  if (threadIdx.x != 0) return;
  const double over_count = any_is_bad ? NAN : 1.0 / max(count, 1);
  const auto gradient = static_cast<float>(a.d_loss != nullptr ? *a.d_loss * over_count : 0);
  *scales = {over_count, gradient, gradient / kLift, kLift, 0, 1};
}

struct Scored {
  Scored(const TokenLoss& a, Queue& queue)
      : targets(queue.take<int>(a.tokens)),
        losses(queue.take<float>(a.tokens)),
        scales(queue.take<Scales>(1)) {
    queue.require(a.vocabulary > 0 && a.vocabulary <= 1 << 30,
                  "the vocabulary must be from 1 to 2³⁰");
    queue.require(a.ahead >= 0 && a.documents.count > 0,
                  "ahead is negative, or there is no document");
    start(queue, ncp_find_targets, {1, kThreads}, a, targets, scales);
  }
  void finish(const TokenLoss& a, Queue& queue) const {
    if (a.loss != nullptr)
      add_up(queue, losses, a.tokens, {1, nullptr, &scales->over_count}, a.loss);
  }

  int* targets;
  float* losses;
  Scales* scales;
};

struct Rows {
  int vocabulary;
  FloatType type;
  FloatType gradient_type;
  Input<2> logits;
  Output<2> gradients;  // May be null.
  const int* targets;
  const float* scale;  // Of the gradients.
  float* losses;
  float* row_sums;
  int kept = 0;  // Pieces that wait in shared memory between the two passes.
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

  // Finite, so that a masked logit less this is no NaN.
  float top = -FLT_MAX;
  float total = 0;
};

// A row is whole aligned words in the middle, and a few single elements at its two edges.
template <class Access>
class Row {
 public:
  __device__ Row(Access access, const Rows& rows)
      : access_(access), rows_(rows), logits_(slice(rows.logits, blockIdx.x, access.size())) {
    const int off = reinterpret_cast<uintptr_t>(logits_.data) / access.size() % Access::kLength;
    lead_ = min((Access::kLength - off) % Access::kLength, rows.vocabulary);
    middle_ = (rows.vocabulary - lead_) / Access::kLength * Access::kLength;
  }

  __device__ float at(int column) const {
    return load_float(logits_.data, rows_.type, column * logits_.stride[0]);
  }

  // The pieces for the sums, and then those for the gradient that are not kept. The second pass
  // goes from the end, which L2 still holds.
  __device__ auto pieces(bool for_sums, bool for_gradient) const {
    const int count = pieces_count();
    const int end = for_gradient ? 2 * count - min(rows_.kept, count) : count;
    return ring_of<Slots<Access>, kRing>(
        [this, count, end, i = for_sums ? 0 : count](int slot) mutable {
          if (i >= end) return;
          Slots<Access>::start_copy(slot, share(access_, i < count ? i : 2 * count - 1 - i),
                                    past_lead(logits_, access_));
          ++i;
        });
  }

  template <class Pieces>
  __device__ SoftSum soft_sum(Pieces& pieces) const {
    __shared__ float tops[kThreads / 32];
    BlockSum block_sum;
    SoftSum own;
    const float single = edge() < rows_.vocabulary ? at(edge()) : -INFINITY;
#pragma unroll 1
    for (int piece = 0; piece < pieces_count(); ++piece) {
      const auto raw = pieces.next();
      if (piece < rows_.kept) Slots<Access>::put(kRing + piece, raw);
      Values x = Share<Access>::widen(raw);
      if (piece + 1 < pieces_count()) {
        own.add(x);
      } else {
        own.add(tabulate<kShare>(
            [&](int i) { return share(access_, piece).has(i) ? x.x[i] : -INFINITY; }));
      }
    }
    own.add(Run<2>{single, -INFINITY});
    tops[threadIdx.x / 32] = largest_over_lanes(own.top);
    __syncthreads();
    own.raise_to(largest_over_lanes(tops[lane() % (kThreads / 32)]));
    own.total = block_sum(own.total);
    return own;
  }

  template <class Out, class Pieces>
  __device__ void write_softmax(Out out, Pieces& pieces, const SoftSum& sums, float factor) const {
    const float single = edge() < rows_.vocabulary ? at(edge()) : 0;
#pragma unroll 1
    for (int piece = pieces_count() - 1; piece >= 0; --piece) {
      const auto raw = piece < rows_.kept ? Slots<Access>::get(kRing + piece) : pieces.next();
      write_piece(out, piece, sums.faded(Share<Access>::widen(raw)) * factor);
    }
    if (edge() < rows_.vocabulary) write_one(edge(), fading_exp(single - sums.top) * factor);
  }

  template <class Out>
  __device__ void write_zeros(Out out) const {
    for (int piece = 0; piece < pieces_count(); ++piece) write_piece(out, piece, {});
    if (edge() < rows_.vocabulary) write_one(edge(), 0);
  }

  __device__ void write_one(int column, float value) const {
    const Output<2>& to = rows_.gradients;
    store_float(to.data, rows_.gradient_type, blockIdx.x * to.stride[0] + column * to.stride[1],
                value);
  }

 private:
  static constexpr int kRing = depth_for<Access>(kDepth);

  __device__ int pieces_count() const { return (middle_ + kPiece - 1) / kPiece; }
  // This thread's single element. For most it is past the end.
  __device__ int edge() const { return threadIdx.x + (threadIdx.x < lead_ ? 0 : middle_); }

  template <class Any>
  __device__ Share<Any> share(Any access, int piece) const {
    return Share<Any>(access, middle_, piece * kPiece);
  }
  template <class Void, class Any>
  __device__ Strided<Void, 1> past_lead(const Strided<Void, 1>& row, Any access) const {
    return from_column(row, lead_, access.size());
  }
  template <class Out>
  __device__ void write_piece(Out out, int piece, const Values& values) const {
    share(out, piece).store(past_lead(slice(rows_.gradients, blockIdx.x, out.size()), out), values);
  }

  Access access_;
  const Rows& rows_;
  Input<1> logits_;
  int lead_;
  int middle_;
};

template <class Access, class Out>
__global__ void __launch_bounds__(kThreads, 2)
    ncp_cross_entropy(Access access, Out out, const __grid_constant__ Rows rows) {
  const Row<Access> row(access, rows);
  const int target = rows.targets[blockIdx.x];
  const bool has_gradients = rows.gradients.data != nullptr;
  if (target == kNoTarget) {
    if (threadIdx.x == 0) rows.losses[blockIdx.x] = 0;
    if (threadIdx.x < 2 && !has_gradients && rows.row_sums != nullptr)
      rows.row_sums[2 * int64_t{blockIdx.x} + threadIdx.x] = 0;
    if (has_gradients) row.write_zeros(out);
    return;
  }
  const float logit = row.at(target);
  auto* const saved = reinterpret_cast<SoftSum*>(rows.row_sums);
  const bool has_sums = has_gradients && saved != nullptr;
  auto pieces = row.pieces(!has_sums, has_gradients);
  const SoftSum sums = has_sums ? saved[blockIdx.x] : row.soft_sum(pieces);
  if (threadIdx.x == 0) {
    rows.losses[blockIdx.x] = logf(sums.total) + (sums.top - logit);
    if (!has_gradients && saved != nullptr) saved[blockIdx.x] = sums;
  }
  if (!has_gradients) return;
  // The gradients may replace the logits.
  __syncthreads();
  row.write_softmax(out, pieces, sums, *rows.scale / sums.total);
  __syncthreads();
  if (threadIdx.x == 0)
    row.write_one(target, (fading_exp(logit - sums.top) / sums.total - 1) * *rows.scale);
}

template <class Access, class Out>
void score_rows(Access access, Out out, int tokens, Rows rows, Queue& queue) {
  constexpr int kRing = depth_for<Access>(kDepth);
  if (rows.gradients.data != nullptr && rows.row_sums == nullptr) {
    rows.kept = std::min(static_cast<int>(parts_of(rows.vocabulary, kPiece)),
                         spare_slots(Slots<Access>::bytes(1, kThreads), kRing, 1));
  }
  start(queue, ncp_cross_entropy<Access, Out>,
        {tokens, kThreads, Slots<Access>::bytes(kRing + rows.kept, kThreads)}, access, out, rows);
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

// The tokens of one batch of the fused head: as even as can be, and whole tiles if there is room.
int batch_tokens(const HeadLoss& a) {
  const int64_t token_bytes =
      (a.vocabulary + int64_t{64}) * (4 + (a.d_loss != nullptr ? size_of(a.type) : 0));
  const int64_t room = std::clamp<int64_t>(a.logits_bytes / token_bytes, 1, INT_MAX);
  if (a.tokens <= room) return std::max(a.tokens, 1);
  const int64_t tile = room >= 128 ? 128 : 1;
  const int64_t batches = parts_of(a.tokens, room / tile * tile);
  return static_cast<int>(parts_of(a.tokens, batches * tile) * tile);
}

Input<2> readable(const Output<2>& x) { return {x.data, {x.stride[0], x.stride[1]}}; }

}  // namespace

void enqueue(const CrossEntropy& a, Queue& queue) {
  const Scored scored(a, queue);
  const Output<2> gradients = a.d_loss != nullptr ? a.d_logits : Output<2>{};
  const Rows rows{a.vocabulary,
                  a.type,
                  a.type,
                  a.logits,
                  gradients,
                  scored.targets,
                  &scored.scales->gradient,
                  scored.losses,
                  a.row_sums};
  const auto run = [&]<class Access>(Access access) {
    score_rows(access, access, a.tokens, rows, queue);
  };
  if (go_together(a.logits, gradients, size_of(a.type))) {
    with_element(a.type, [&]<class Element>(Element) { run(Aligned<Element>{}); });
  } else {
    run(Scattered{a.type});
  }
  scored.finish(a, queue);
}

// The logits stay in fp32: in bf16 a logit of 10 would move its probability by 3%.
void enqueue(const HeadLoss& a, Queue& queue) {
  const Scored scored(a, queue);
  if (!queue.require(a.width > 0, "the width must be at least 1")) return;
  const bool has_gradients = a.d_loss != nullptr;
  const int batch = batch_tokens(a);
  const Blas blas(queue);
  const Matrix hidden = matrix_of(queue, a.type, a.hidden, a.tokens, a.width);
  const Matrix weight = matrix_of(queue, a.type, a.weight, a.vocabulary, a.width);
  const Matrix logits = take_matrix(queue, FloatType::fp32, batch, a.vocabulary);
  Matrix d_logits{};
  Matrix d_hidden{};
  Matrix d_weight{};
  if (has_gradients) {
    d_logits = take_matrix(queue, a.type, batch, a.vocabulary);
    d_hidden = matrix_of(queue, a.type, readable(a.d_hidden), a.tokens, a.width);
    d_weight = matrix_of(queue, a.type, readable(a.d_weight), a.vocabulary, a.width);
  }
  if (has_gradients && a.tokens == 0) {
    queue.run([&](cudaStream_t stream) {
      return cudaMemset2DAsync(a.d_weight.data, d_weight.pitch * size_of(a.type), 0,
                               size_t{1} * a.width * size_of(a.type), a.vocabulary, stream);
    });
  }

  // cuBLAS's fast kernels want a multiple of 8, so the last few words go by themselves.
  const int even = a.vocabulary / 8 * 8;
  const Range words[] = {{even, a.vocabulary}, {0, even}};
  const Scales* const scales = scored.scales;
  const auto adding = [&](bool keeps) {
    return Scalars{&scales->lowered, keeps ? &scales->one : &scales->zero, true};
  };
  const float one = 1;
  const float zero = 0;
  for (int64_t first = 0; first < a.tokens; first += batch) {
    const int tokens = static_cast<int>(std::min<int64_t>(batch, a.tokens - first));
    for (const auto [begin, end] : words) {
      blas.multiply(hidden.from(first, 0), weight.from(begin, 0).transposed(),
                    logits.from(0, begin), tokens, end - begin, a.width, {&one, &zero});
    }
    const Rows rows{a.vocabulary,
                    FloatType::fp32,
                    a.type,
                    {logits.data, {logits.pitch, 1}},
                    {const_cast<void*>(d_logits.data), {d_logits.pitch, 1}},
                    scored.targets + first,
                    &scales->lift,
                    scored.losses + first,
                    nullptr};
    with_element(a.type, [&]<class Element>(Element) {
      score_rows(Aligned<float>{}, Aligned<Element, 4>{}, tokens, rows, queue);
    });
    for (const auto [begin, end] : words) {
      if (!has_gradients || begin == end) continue;
      blas.multiply(d_logits.from(0, begin), weight.from(begin, 0), d_hidden.from(first, 0), tokens,
                    a.width, end - begin, adding(end < a.vocabulary));
      blas.multiply(d_logits.from(0, begin).transposed(), hidden.from(first, 0),
                    d_weight.from(begin, 0), end - begin, a.width, tokens, adding(first > 0));
    }
  }
  scored.finish(a, queue);
}

}  // namespace assay::gpu::ncp
