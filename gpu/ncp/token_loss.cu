// Finds the rows that count, and for the fused head makes their logits a batch at a time.
#include "assay/gpu/ncp/token_loss.h"

#include "assay/gpu/ncp/blas.h"
#include "assay/gpu/ncp/logit_rows.h"
#include "assay/gpu/rowwise/documents.cuh"
#include "assay/gpu/rowwise/share.cuh"
#include "assay/gpu/rowwise/totals.h"

namespace assay::gpu::ncp {
namespace {

constexpr int64_t kIgnored = -100;
constexpr int kThreads = 512;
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
  score_rows({a.tokens, a.vocabulary, a.type, a.type, a.logits, gradients, scored.targets,
              &scored.scales->gradient, scored.losses, a.row_sums},
             queue);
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
    const LogitRows rows{tokens,
                         a.vocabulary,
                         FloatType::fp32,
                         a.type,
                         {logits.data, {logits.pitch, 1}},
                         {const_cast<void*>(d_logits.data), {d_logits.pitch, 1}},
                         scored.targets + first,
                         &scales->lift,
                         scored.losses + first,
                         nullptr};
    score_rows(rows, queue);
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
