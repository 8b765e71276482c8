// A thread takes eight channels through a span of tokens, with the last rows in its registers. So
// each row is read once, but for those at a span's edges.
#include "assay/gpu/layer/causal_conv.h"
#include "assay/gpu/layer/conv_step.cuh"
#include "assay/gpu/rowwise/documents.cuh"
#include "assay/gpu/rowwise/ring.cuh"
#include "assay/gpu/rowwise/silu.cuh"
#include "assay/gpu/rowwise/totals.h"

namespace assay::gpu::layer {
namespace {

constexpr int kChannels = 8;
constexpr int kThreads = 128;
constexpr int kUsualTaps = 4;
constexpr int kMostTaps = 8;
constexpr int kDepth = 12;  // In tokens.
// Short spans even out the multiprocessors' speeds. Backwards, each would take workspace.
constexpr int kShortSpan = 48;

using Row = Run<kChannels>;

// Blocks go by span, then channels.
struct Spans {
  int tokens;  // Of each.
  int slabs;
};

// A sequence's tokens within a span.
struct Piece : Range {
  int index;
  Range whole;
};

// A ring's places for a token's row of each tensor that is read.
template <class Access, int Count>
struct TokenSlots {
  using Each = Slots<Access, kChannels>;
  struct Raw {
    __device__ Row operator[](int i) const { return Each::Own::widen(of[i]); }

    typename Each::Raw of[Count];
  };

  __device__ static Raw get(int slot) {
    Raw raw;
#pragma unroll
    for (int i = 0; i < Count; ++i) raw.of[i] = Each::get(slot * Count + i);
    return raw;
  }
};

// What both directions do. With fewer taps than `Taps`, the first ones here are idle.
template <class Access, int Taps>
class Window {
 public:
  __device__ Window(Access access, const ConvInputs& arguments, Spans spans)
      : share(access, arguments.width, blockIdx.x % spans.slabs * blockDim.x * kChannels),
        span_index(blockIdx.x / spans.slabs),
        span{span_index * spans.tokens,
             span_index * spans.tokens +
                 min(spans.tokens, arguments.tokens - span_index * spans.tokens)},
        idle(Taps - arguments.taps),
        a_(arguments) {
#pragma unroll
    for (int j = 0; j < Taps; ++j)
      weight[j] =
          j < idle ? Row{}
                   : gather(a_.weight.data, (j - idle) * a_.weight.stride[1], a_.weight.stride[0]);
    bias_ = gather(a_.bias.data, 0, a_.bias.stride[0]);
  }

  // Of the span and `ahead` tokens more.
  template <int Count>
  __device__ auto stream(const Reading<Count>& reading, int ahead) const {
    return ring_of<TokenSlots<Access, Count>, depth_for<Access>(kDepth)>(
        [this, &reading, token = span.begin,
         end = min(span.end, a_.tokens - ahead) + ahead](int slot) mutable {
          if (token >= end) return;
#pragma unroll
          for (int i = 0; i < Count; ++i) {
            Slots<Access, kChannels>::start_copy(slot * Count + i, share,
                                                 share.row(reading.matrices[i], token));
          }
          ++token;
        });
  }

  // Each starts with the rows before it in place. An empty sequence belongs to the span that has
  // the next token.
  template <class Visit>
  __device__ void for_each_piece(Visit visit) {
    const auto begin_of = [&](int i) { return sequence(i).begin; };
    const int count = a_.sequences.count;
    int index = span.begin == 0                   ? 0
                : a_.sequences.offsets == nullptr ? span.begin / (a_.tokens / count)
                                                  : owner_of(span.begin - 1, count, begin_of);
    for (; index < count; ++index) {
      const Range whole = sequence(index);
      if (whole.begin >= span.end && span.end < a_.tokens) return;
      if (whole.begin < span.begin && whole.end <= span.begin) continue;
      const Piece piece{{max(whole.begin, span.begin), min(whole.end, span.end)}, index, whole};
#pragma unroll
      for (int j = 1; j < Taps; ++j) {
        const int token = piece.begin - Taps + j;
        rows[j] = j <= idle              ? Row{}
                  : token >= whole.begin ? share.load(a_.x, token)
                                         : load_state(a_.initial_state, index, token - whole.begin);
      }
      visit(piece);
    }
  }

  // Takes in the next token, and returns its convolution.
  __device__ Row advance(const Row& x) {
    Row y = bias_;
#pragma unroll
    for (int j = 0; j < Taps; ++j) {
      rows[j] = j + 1 < Taps ? rows[(j + 1) % Taps] : x;
      if (j >= idle) y = y + weight[j] * rows[j];
    }
    return y;
  }

  // `back` counts from the state's end, so its last row is −1.
  __device__ Row load_state(const Input<3>& states, int index, int back) const {
    return gather(states.data, first_in(states, index, back), states.stride[2]);
  }
  __device__ void store_state(const Output<3>& states, int index, int back, const Row& row) const {
#pragma unroll
    for (int i = 0; i < kChannels; ++i) {
      if (states.data == nullptr || !share.has(i)) continue;
      store_float(states.data, type(),
                  first_in(states, index, back) + share.column(i) * states.stride[2], row.x[i]);
    }
  }

  const Share<Access, kChannels> share;
  const int span_index;
  const Range span;
  const int idle;
  Row weight[Taps];
  Row rows[Taps];  // The last is the newest.

 private:
  __device__ FloatType type() const {
    if constexpr (std::is_same_v<Access, Scattered>) {
      return a_.type;
    } else {
      using Element = typename Access::Type;
      return std::is_same_v<Element, Bf16> ? FloatType::bf16
             : Narrow<Element>             ? FloatType::fp16
                                           : FloatType::fp32;
    }
  }

  // Weights and frameworks' states have their channels apart. Null gives zeros.
  __device__ Row gather(const void* data, int64_t first, int64_t stride) const {
    return tabulate<kChannels>([&](int i) {
      return data != nullptr && share.has(i)
                 ? load_float(data, type(), first + share.column(i) * stride)
                 : 0.0F;
    });
  }
  template <class Void>
  __device__ int64_t first_in(const Strided<Void, 3>& states, int index, int back) const {
    return index * states.stride[0] + (a_.taps - 1 + back) * states.stride[1];
  }

  __device__ Range sequence(int index) const {
    if (a_.sequences.offsets != nullptr) return range_of(a_.sequences.offsets, index, a_.tokens);
    const int length = a_.tokens / a_.sequences.count;
    return {index * length, (index + 1) * length};
  }

  const ConvInputs& a_;
  Row bias_;
};

template <class Access, int Taps>
__global__ void __launch_bounds__(kThreads)
    causal_conv(Access access, const __grid_constant__ Conv a,
                const __grid_constant__ Reading<1> reading, Spans spans) {
  Window<Access, Taps> window(access, a, spans);
  auto stream = window.stream(reading, 0);
  window.for_each_piece([&](const Piece& piece) {
#pragma unroll(Access::kIsNarrow ? Taps : 1)
    for (int token = piece.begin; token < piece.end; ++token) {
      const Row y = window.advance(stream.next()[0]);
      window.share.store(a.out, token, a.silu ? silu<Access>(y).value : y);
    }
    if (piece.end < piece.whole.end) return;
#pragma unroll
    for (int j = 1; j < Taps; ++j) {
      if (j > window.idle) window.store_state(a.final_state, piece.index, j - Taps, window.rows[j]);
    }
  });
}

// A row's gradient is whole once the last token that reads it has passed, which may lie in the next
// span. Rows before the sequence are those of its state.
template <class Access, int Taps>
__global__ void __launch_bounds__(kThreads, Access::kIsNarrow ? 2 : 1)
    causal_conv_backward(Access access, const __grid_constant__ ConvBackward a,
                         const __grid_constant__ Reading<2> reading, Spans spans,
                         Parts weight_parts, Parts bias_parts) {
  Window<Access, Taps> window(access, a, spans);
  auto stream = window.stream(reading, Taps - 1);
  Row d_weight[Taps] = {};
  Row d_bias{};
  window.for_each_piece([&](const Piece& piece) {
    Row d_rows[Taps] = {};
    const auto differentiate = [&](bool is_own) {
      const auto read = stream.next();
      const Row y = window.advance(read[0]);
      const Row d_y = a.silu ? read[1] * silu<Access>(y).slope : read[1];
#pragma unroll
      for (int j = 0; j < Taps; ++j) {
        if (j >= window.idle) d_rows[j] = d_rows[j] + window.weight[j] * d_y;
        if (is_own) d_weight[j] = d_weight[j] + window.rows[j] * d_y;
      }
      if (is_own) d_bias = d_bias + d_y;
    };
    const auto oldest = [&] {
      const Row row = d_rows[0];
#pragma unroll
      for (int j = 0; j < Taps; ++j) d_rows[j] = j + 1 < Taps ? d_rows[(j + 1) % Taps] : Row{};
      return row;
    };
    // Away from the edges. After a turn of the window, every row is in its first registers again.
    const auto whole_turns = [&](int row) {
#pragma unroll 1
      while (row < piece.end - 2 * (Taps - 1)) {
#pragma unroll
        for (int turn = 0; turn < Taps; ++turn) {
          differentiate(true);
          window.share.store(a.d_x, row++, oldest());
        }
      }
      return row;
    };
    const int past = a.taps - 1;
    const int first = piece.begin == piece.whole.begin ? piece.begin - past : piece.begin;
    for (int row = piece.begin - (Taps - 1); row < piece.end; ++row) {
      // Instructions bound 16-bit rows, so a layer's usual options get a copy with no branch.
      if (Access::kIsNarrow && row >= piece.begin)
        row = window.idle == 0 && a.silu ? whole_turns(row) : whole_turns(row);
      if (row < piece.whole.end - (Taps - 1)) differentiate(row < piece.end - (Taps - 1));
      Row d_row = oldest();
      if (row < first) continue;
      if (row >= piece.whole.end - past)
        d_row = d_row + window.load_state(a.d_final_state, piece.index, row - piece.whole.end);
      if (row >= piece.whole.begin) {
        window.share.store(a.d_x, row, d_row);
      } else {
        window.store_state(a.d_initial_state, piece.index, row - piece.whole.begin, d_row);
      }
    }
  });
#pragma unroll
  for (int j = 0; j < Taps; ++j) {
    if (j >= window.idle)
      window.share.store_part(weight_parts[window.span_index] + int64_t{j - window.idle} * a.width,
                              d_weight[j]);
  }
  window.share.store_part(bias_parts[window.span_index], d_bias);
}

bool is_sound(const ConvInputs& a, Queue& queue) {
  queue.require(a.width > 0 && a.tokens >= 0,
                "the width must be at least 1, and the tokens fewer than 2³¹");
  queue.require(a.taps > 0 && a.taps <= kMostTaps, "there must be from 1 to 8 taps");
  return queue.require(a.sequences.count > 0 &&
                           (a.sequences.offsets != nullptr || a.tokens % a.sequences.count == 0),
                       "without offsets, the tokens must make equal sequences");
}

// Calls use(access, taps as a constant).
template <class Use, class... Tensors>
void with_taps(const ConvInputs& a, Use use, const Tensors&... tensors) {
  if (a.taps > kUsualTaps) return use(Scattered{a.type}, std::integral_constant<int, kMostTaps>{});
  const auto usual = [&](auto access) { use(access, std::integral_constant<int, kUsualTaps>{}); };
  with_access(a.type, a.width, usual, tensors...);
}

// As many spans as run at once, or more if they would be longer than `longest`.
template <class Access, class Kernel>
std::pair<Grid, Spans> spans_for(Kernel kernel, const ConvInputs& a, int tensors, int longest) {
  const int threads =
      static_cast<int>(std::min<int64_t>(kThreads, 32 * parts_of(a.width, 32 * kChannels)));
  Grid grid = resident(
      kernel, {INT_MAX, threads,
               Slots<Access, kChannels>::bytes(tensors * depth_for<Access>(kDepth), threads)});
  const int64_t slabs = parts_of(a.width, threads * kChannels);
  const int64_t all = std::max(a.tokens, 1);
  const int64_t tokens =
      std::min<int64_t>(parts_of(all, std::max<int64_t>(grid.blocks / slabs, 1)), longest);
  grid.blocks = slabs * parts_of(all, tokens);
  return {grid, {static_cast<int>(tokens), static_cast<int>(slabs)}};
}

}  // namespace

void enqueue(const Conv& a, Queue& queue) {
  if (!is_sound(a, queue)) return;
  if (a.sequences.offsets == nullptr && a.tokens == a.sequences.count)
    return (a.taps > kUsualTaps ? enqueue_step<kMostTaps> : enqueue_step<kUsualTaps>)(a, queue);
  queue.require(a.final_state.data == nullptr || a.final_state.data != a.initial_state.data,
                "only a step of one token can update its state in place");
  const auto run = [&]<class Access>(Access access, auto taps) {
    const auto kernel = causal_conv<Access, taps.value>;
    const auto [grid, spans] = spans_for<Access>(kernel, a, 1, kShortSpan);
    start(queue, kernel, grid, access, a, Reading<1>(a.tokens, {a.x}), spans);
  };
  with_taps(a, run, a.x, a.out);
}

void enqueue(const ConvBackward& a, Queue& queue) {
  if (!is_sound(a, queue)) return;
  const auto run = [&]<class Access>(Access access, auto taps) {
    const auto kernel = causal_conv_backward<Access, taps.value>;
    const auto [grid, spans] = spans_for<Access>(kernel, a, 2, INT_MAX);
    const Parts weight_parts = take_parts(queue, grid.blocks / spans.slabs, a.width, a.taps);
    const Parts bias_parts = take_parts(queue, weight_parts.count, a.width);
    start(queue, kernel, grid, access, a, Reading<2>(a.tokens, {a.x, a.d_out}), spans, weight_parts,
          bias_parts);
    const Output<2> by_tap{a.d_weight.data, {a.d_weight.stride[1], a.d_weight.stride[0]}};
    add_parts(queue, a.type, {{weight_parts, by_tap}, {bias_parts, a.d_bias}});
  };
  with_taps(a, run, a.x, a.d_out, a.d_x);
}

}  // namespace assay::gpu::layer
