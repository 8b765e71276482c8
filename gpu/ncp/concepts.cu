// A document of m concepts falls into m + 1 windows of tokens. For pooling they are its chunks and
// then its tail. For the shift they are the tokens before any concept, and then those that read
// each. A block takes one window, so that every row is moved once.
#include "assay/gpu/ncp/concepts.h"

#include "assay/gpu/rowwise/block_sum.cuh"
#include "assay/gpu/rowwise/documents.cuh"
#include "assay/gpu/rowwise/totals.h"

namespace assay::gpu::ncp {
namespace {

// One warp. It also counts the concepts that have a next one.
__global__ void ncp_count_concepts(Documents documents, int span, int32_t* offsets,
                                   double* over_pairs) {
  int before = 0;
  int pairs = 0;
#pragma unroll 4
  for (int first = 0; first < documents.count; first += 32) {
    const int i = first + lane();
    const Range tokens = i < documents.count ? range_of(documents.offsets, i, INT_MAX) : Range{};
    int through = (tokens.end - tokens.begin) / span;
    pairs += max(through - 1, 0);
    for (int step = 1; step < 32; step *= 2) {
      const int earlier = __shfl_up_sync(kWholeWarp, through, step);
      if (lane() >= step) through += earlier;
    }
    if (i < documents.count) offsets[i + 1] = before + through;
    before += __shfl_sync(kWholeWarp, through, 31);
  }
  pairs = __reduce_add_sync(kWholeWarp, pairs);
  if (lane() != 0) return;
  offsets[0] = 0;
  *over_pairs = 1.0 / max(pairs, 1);
}

// The documents in concepts, and the reciprocal of the loss's count.
struct Counted {
  Counted(const ConceptGrid& a, Queue& queue) {
    queue.require(a.span > 0 && a.width > 0, "span and the width must be at least 1");
    queue.require(a.documents.count > 0 && a.documents.count <= INT_MAX - a.concepts,
                  "there must be a document, and fewer than 2³¹ documents and concepts");
    if (a.documents.offsets == nullptr) {
      mean.constant = 1.0 / std::max(a.concepts - 1, 1);
      return;
    }
    auto* const offsets = queue.take<int32_t>(a.documents.count + 1);
    auto* const over_pairs = queue.take<double>(1);
    start(queue, ncp_count_concepts, {1, 32}, a.documents, a.span, offsets, over_pairs);
    documents = {offsets, a.documents.count};
    mean.over_count = over_pairs;
  }

  Documents documents;
  Factor mean;
};

struct Window {
  Range tokens;
  int concept_row;  // −1: none.
};

struct Windows {
  Windows(const ConceptGrid& of_grid, bool is_shifted, Queue& queue)
      : grid(of_grid),
        in_concepts(Counted(grid, queue).documents),
        shifted(is_shifted),
        pieces(std::max(grid.width, 1)) {}

  Grid blocks() const { return pieces.grid(int64_t{grid.concepts} + in_concepts.count); }

  __device__ Window own() const {
    const int32_t* const offsets = in_concepts.offsets;
    const int document =
        owner_of(pieces.row(), in_concepts.count, [&](int i) { return offsets[i] + i; });
    const Range tokens = range_of(grid.documents.offsets, document, grid.tokens);
    const Range concepts = range_of(offsets, document, grid.concepts);
    const int window = pieces.row() - document - concepts.begin;
    const int64_t first = tokens.begin + int64_t{window} * grid.span - (shifted ? 1 : 0);
    const auto inside = [&](int64_t token) {
      return static_cast<int>(min(max(token, int64_t{tokens.begin}), int64_t{tokens.end}));
    };
    const int row = concepts.begin + window - (shifted ? 1 : 0);
    return {{inside(first), inside(first + grid.span)},
            row >= concepts.begin && row < concepts.end ? row : -1};
  }
  __device__ float weight() const { return shifted ? 1 : 1.0F / static_cast<float>(grid.span); }

  ConceptGrid grid;
  Documents in_concepts;
  bool shifted;
  Pieces<> pieces;
};

// Each concept gets the weighted sum of its window. `copy`, if it is not null, gets the tokens.
template <class Access>
__global__ void __launch_bounds__(256)
    ncp_gather(Access access, const __grid_constant__ Windows windows, Input<2> tokens,
               Output<2> concepts, Output<2> copy) {
  const auto share = windows.pieces.share(access);
  const auto [range, concept_row] = windows.own();
  const int first = range.begin;
  if (concept_row < 0 && copy.data == nullptr) return;
  Values total{};
  for_each_fetched<depth_for<Access>(4)>(
      range.end - first, [&](int i) { return share.fetch(tokens, first + i); },
      [&](int i, const auto& raw) {
        total = total + share.widen(raw);
        if (copy.data != nullptr) share.store(copy, first + i, share.widen(raw));
      });
  if (concept_row >= 0) share.store(concepts, concept_row, total * windows.weight());
}

// Each token gets its window's concept, weighted, and its row of `added` if that is not null.
template <class Access>
__global__ void __launch_bounds__(256)
    ncp_spread(Access access, const __grid_constant__ Windows windows, Input<2> concepts,
               Input<2> added, Output<2> tokens) {
  const auto share = windows.pieces.share(access);
  const auto [range, concept_row] = windows.own();
  const int first = range.begin;
  const auto raw_signal =
      concept_row >= 0 ? share.fetch(concepts, concept_row) : typename Share<Access>::Raw{};
  const auto signal = [&] { return share.widen(raw_signal) * windows.weight(); };
  if (added.data == nullptr) {
    for (int token = first; token < range.end; ++token) share.store(tokens, token, signal());
    return;
  }
  for_each_fetched<depth_for<Access>(4)>(
      range.end - first, [&](int i) { return share.fetch(added, first + i); },
      [&](int i, const auto& raw) { share.store(tokens, first + i, share.widen(raw) + signal()); });
}

void gather(const ConceptGrid& a, bool shifted, const Input<2>& tokens, const Output<2>& concepts,
            const Output<2>& copy, Queue& queue) {
  const Windows windows(a, shifted, queue);
  const auto run = [&]<class Access>(Access access) {
    start(queue, ncp_gather<Access>, windows.blocks(), access, windows, tokens, concepts, copy);
  };
  with_access(a.type, a.width, run, tokens, concepts, copy);
}

void spread(const ConceptGrid& a, bool shifted, const Input<2>& concepts, const Input<2>& added,
            const Output<2>& tokens, Queue& queue) {
  const Windows windows(a, shifted, queue);
  const auto run = [&]<class Access>(Access access) {
    start(queue, ncp_spread<Access>, windows.blocks(), access, windows, concepts, added, tokens);
  };
  with_access(a.type, a.width, run, concepts, added, tokens);
}

struct Misses {
  Misses(const ConceptPairs& of_pairs, Queue& queue)
      : pairs(of_pairs), counted(pairs, queue), pieces(std::max(pairs.width, 1)) {
    queue.require(pairs.segments > 0 && pairs.width % pairs.segments == 0,
                  "the segments do not divide the width");
    counted.mean.constant /= divisor_of(pairs.normalization, pairs.segments, pairs.width);
  }

  // How far this block's prediction is from the next concept: zeros for a document's last.
  template <class Access>
  __device__ Values own(const Share<Access>& share) const {
    const int row = pieces.row();
    if (row + 1 >= document_of(counted.documents, row, pairs.concepts).end) return {};
    const auto predicted = share.fetch(pairs.predicted, row);
    const auto next = share.fetch(pairs.pooled, row + 1);
    return share.widen(predicted) - share.widen(next);
  }

  ConceptPairs pairs;
  Counted counted;
  Pieces<> pieces;
};

template <class Access>
__global__ void __launch_bounds__(256)
    ncp_concept_loss(Access access, const __grid_constant__ Misses misses, float* parts) {
  const Values miss = misses.own(misses.pieces.share(access));
  const float part = BlockSum()(dot(miss, miss));
  if (threadIdx.x == 0) parts[blockIdx.x] = part;
}

template <class Access>
__global__ void __launch_bounds__(256)
    ncp_concept_loss_backward(Access access, const __grid_constant__ Misses misses,
                              Output<2> d_predicted) {
  const auto share = misses.pieces.share(access);
  const auto factor = static_cast<float>(2 * misses.counted.mean.value());
  share.store(d_predicted, misses.pieces.row(), misses.own(share) * factor);
}

}  // namespace

void enqueue(const Pool& a, Queue& queue) { gather(a, false, a.hidden, a.pooled, {}, queue); }

void enqueue(const PoolBackward& a, Queue& queue) {
  spread(a, false, a.d_pooled, {}, a.d_hidden, queue);
}

void enqueue(const Inject& a, Queue& queue) {
  spread(a, true, a.predicted, a.hidden, a.out, queue);
}

void enqueue(const InjectBackward& a, Queue& queue) {
  gather(a, true, a.d_out, a.d_predicted, a.d_hidden, queue);
}

void enqueue(const ConceptLoss& a, Queue& queue) {
  const Misses misses(a, queue);
  const Grid grid = misses.pieces.grid(a.concepts);
  float* const parts = queue.take<float>(grid.blocks);
  const auto run = [&]<class Access>(Access access) {
    start(queue, ncp_concept_loss<Access>, grid, access, misses, parts);
  };
  with_access(a.type, a.width, run, a.predicted, a.pooled);
  add_up(queue, parts, grid.blocks, misses.counted.mean, a.loss);
}

void enqueue(const ConceptLossBackward& a, Queue& queue) {
  Misses misses(a, queue);
  misses.counted.mean.times = a.d_loss;
  const auto run = [&]<class Access>(Access access) {
    start(queue, ncp_concept_loss_backward<Access>, misses.pieces.grid(a.concepts), access, misses,
          a.d_predicted);
  };
  with_access(a.type, a.width, run, a.predicted, a.pooled, a.d_predicted);
}

}  // namespace assay::gpu::ncp
