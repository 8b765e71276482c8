// The emulated kernel's loads, stores and loops.
#include <algorithm>
#include <bit>
#include <cmath>

#include "assay/core/parallel.h"
#include "assay/core/strided_view.h"
#include "assay/fuzz/delta/emulated_chunk.h"

namespace assay::fuzz {
namespace {

struct Tensors {
  explicit Tensors(const assay_call& call)
      : q(call, "q"),
        k(call, "k"),
        v(call, "v"),
        beta(call, "beta"),
        g(call, "g"),
        initial(call, "initial_state"),
        offsets(call, "cu_seqlens"),
        o(call, "o"),
        final(call, "final_state"),
        l2norm(assay_find_option(&call, "l2norm", 0) != 0),
        default_scale(1 / std::sqrt(q.extent(2))),
        scale(assay_find_option(&call, "scale", default_scale)) {}

  int64_t tokens() const { return q.extent(0); }
  int64_t sequences() const { return final.extent(0); }
  int64_t heads() const { return v.extent(1); }
  int64_t updates() const { return tokens() > 0 ? k.extent(0) / tokens() : 1; }
  int64_t boundary(int64_t i) const {
    return offsets ? static_cast<int64_t>(offsets.load(i)) : i * tokens();
  }

  StridedView q, k, v, beta, g, initial, offsets, o, final;
  bool l2norm;
  double default_scale;
  double scale;
};

class HeadRun {
 public:
  HeadRun(const Emulation& emulation, const Tensors& tensors, int64_t index)
      : e_(emulation),
        t_(tensors),
        sequence_(index / t_.heads()),
        head_(index % t_.heads()),
        key_head_(key_head()),
        n_(t_.updates()),
        begin_(boundary(sequence_) * n_),
        end_(boundary(sequence_ + 1) * n_) {}

  void run() const {
    if (e_.has(Fault::trailing_empty_skipped) && begin_ == t_.v.extent(0)) return;
    SmallMatrix state = initial_state();
    for (int64_t first = begin_; first < end_; first += e_.chunk_rows) {
      const int64_t rows = std::min(e_.chunk_rows, end_ - first);
      store_outputs(first, advance_chunk(e_, load_chunk(first, rows), state));
    }
    if (e_.has(Fault::transposed_final_state) && state.rows() == state.columns()) {
      state = state.transposed();
    }
    for (int64_t i = 0; i < state.rows(); ++i) {
      for (int64_t j = 0; j < state.columns(); ++j) {
        t_.final.store(t_.final.offset(sequence_, head_, i, j), state(i, j));
      }
    }
  }

 private:
  int64_t key_head() const {
    const int64_t key_heads = t_.k.extent(1);
    const int64_t group = t_.heads() / key_heads;
    if (e_.has(Fault::tiled_heads)) return head_ % key_heads;
    if (!e_.has(Fault::group_as_shift)) return head_ / group;
    return head_ >> std::bit_width(static_cast<uint64_t>(group - 1));
  }

  int64_t boundary(int64_t i) const {
    return e_.has(Fault::offsets_cached) && t_.offsets ? e_.cached_offsets[i] : t_.boundary(i);
  }

  SmallMatrix initial_state() const {
    const bool dropped =
        (e_.has(Fault::empty_loses_state) && begin_ == end_) ||
        (e_.has(Fault::lone_sequence_drops_state) && t_.offsets && t_.sequences() == 1) ||
        (e_.has(Fault::short_call_drops_state) && end_ - begin_ < e_.chunk_rows);
    const bool swapped = e_.has(Fault::transposed_state) && t_.k.extent(2) == t_.v.extent(2);
    return {t_.k.extent(2), t_.v.extent(2), [&](int64_t i, int64_t j) {
              if (!t_.initial || dropped) return 0.0F;
              if (e_.has(Fault::adjacent_state_rows)) {
                const int64_t first = t_.initial.offset(sequence_, head_);
                return static_cast<float>(t_.initial.load(first + i * t_.v.extent(2) + j));
              }
              return t_.initial(sequence_, head_, swapped ? j : i, swapped ? i : j);
            }};
  }

  int64_t source_row(int64_t row) const {
    return e_.has(Fault::updates_reversed) ? row + n_ - 1 - 2 * (row % n_) : row;
  }

  float value(int64_t row, int64_t column) const {
    const int64_t offset = t_.v.offset(row, head_, column);
    auto result = static_cast<float>(
        t_.v.load(e_.has(Fault::offset_wraps) ? static_cast<int32_t>(offset) : offset));
    if (e_.has(Fault::masked_by_zero) && row + 1 == end_ && end_ < t_.v.extent(0)) {
      result += 0 * t_.v(end_, head_, column);
    }
    return result;
  }

  bool takes_gate_before(int64_t row) const {
    constexpr int64_t kPieceRows = 1024;
    if (e_.has(Fault::neighbours_gate)) return row == begin_ && row % e_.chunk_rows != 0;
    return e_.has(Fault::piece_repeats_gate) && row > begin_ && (row - begin_) % kPieceRows == 0;
  }

  float gate(int64_t row) const {
    if (!t_.g || (row % n_ != 0 && !e_.has(Fault::gate_per_update))) return 0;
    const int64_t packed_offset = row / n_ * t_.heads() + head_;
    float stored = t_.g(row / n_, head_);
    if (e_.has(Fault::contiguous_gates)) stored = static_cast<float>(t_.g.load(packed_offset));
    if (e_.has(Fault::gates_cached)) stored = e_.cached_gates[packed_offset];
    if (e_.has(Fault::narrow_decay)) stored = std::log(round_to_bf16(std::exp(stored)));
    if (e_.has(Fault::linear_gate)) stored = std::log(stored);
    if (takes_gate_before(row)) stored += t_.g(row / n_ - 1, head_);
    return std::max(stored, -128.0F);
  }

  SmallMatrix normalised(const SmallMatrix& x) const {
    const float epsilon =
        1e-6F * static_cast<float>(e_.has(Fault::epsilon_on_mean) ? x.columns() : 1);
    std::vector<float> squares(x.rows());
    for (int64_t i = 0; i < x.rows(); ++i) {
      for (int64_t j = 0; j < x.columns(); ++j) squares[i] += x(i, j) * x(i, j);
    }
    return x.with([&](int64_t i, int64_t, float element) {
      if (e_.has(Fault::clamped_norm)) return element / std::max(std::sqrt(squares[i]), 1e-12F);
      return element / std::sqrt(squares[i] + epsilon);
    });
  }

  ChunkInputs load_chunk(int64_t first, int64_t rows) const {
    const int64_t key_dim = t_.k.extent(2);
    ChunkInputs chunk{
        .q = {rows, key_dim,
              [&](int64_t i, int64_t j) { return t_.q((first + i) / n_, key_head_, j); }},
        .k = {rows, key_dim,
              [&](int64_t i, int64_t j) { return t_.k(source_row(first + i), key_head_, j); }},
        .v = {rows, t_.v.extent(2),
              [&](int64_t i, int64_t j) { return value(source_row(first + i), j); }},
        .beta = {},
        .gate = {},
        .dtype = t_.v.dtype(),
        .gated = static_cast<bool>(t_.g),
        .first_row = first - begin_,
        .updates = n_};
    for (int64_t row = first; row < first + rows; ++row) {
      const float beta = t_.beta(source_row(row), head_);
      chunk.beta.push_back(e_.has(Fault::beta_clamped) ? std::min(beta, 1.0F) : beta);
      chunk.gate.push_back(gate(row));
    }
    if (!t_.l2norm || e_.has(Fault::l2norm_ignored)) return chunk;
    chunk.k = normalised(chunk.k);
    if (!e_.has(Fault::query_not_normalised)) chunk.q = normalised(chunk.q);
    return chunk;
  }

  void store_outputs(int64_t first, const SmallMatrix& outputs) const {
    const auto scale =
        static_cast<float>(e_.has(Fault::scale_ignored) ? t_.default_scale : t_.scale);
    for (int64_t i = 0; i < outputs.rows(); ++i) {
      const int64_t row = first + i;
      if (row % n_ != (e_.has(Fault::first_update_read) ? 0 : n_ - 1)) continue;
      if (e_.has(Fault::last_row_unwritten) && row + 1 == end_ && i == 0) continue;
      for (int64_t j = 0; j < outputs.columns(); ++j) {
        t_.o.store(t_.o.offset(row / n_, head_, j), scale * outputs(i, j));
      }
    }
  }

  const Emulation& e_;
  const Tensors& t_;
  int64_t sequence_;
  int64_t head_;
  int64_t key_head_;
  int64_t n_;
  int64_t begin_;  // In rows.
  int64_t end_;
};

void cache_gates(Emulation& emulation, const assay_call& call, const Tensors& t) {
  if (!t.g) return;
  const void* address = assay_find_tensor(&call, "g")->data;
  const int64_t count = t.tokens() * t.heads();
  if (address == emulation.cached_address && std::ssize(emulation.cached_gates) == count) return;
  emulation.cached_address = address;
  emulation.cached_gates.resize(count);
  for (int64_t i = 0; i < count; ++i) emulation.cached_gates[i] = t.g(i / t.heads(), i % t.heads());
}

void cache_offsets(Emulation& emulation, const assay_call& call, const Tensors& t) {
  if (!t.offsets) return;
  const void* address = assay_find_tensor(&call, "cu_seqlens")->data;
  std::vector<int64_t>& cached = emulation.cached_offsets;
  if (address == emulation.cached_address && std::ssize(cached) == t.sequences() + 1 &&
      cached.back() == t.tokens()) {
    return;
  }
  emulation.cached_address = address;
  cached.clear();
  for (int64_t i = 0; i <= t.sequences(); ++i) cached.push_back(t.boundary(i));
}

void trespass(const Emulation& emulation, const Tensors& t) {
  if (t.tokens() == 0) return;
  if (emulation.has(Fault::writes_past_end) && t.tokens() % emulation.chunk_rows != 0) {
    t.o.store(t.o.offset(t.tokens() - 1, t.heads() - 1, t.o.extent(2)), 0);
  }
  if (emulation.has(Fault::scales_query_in_place)) t.q.store(0, t.q.load(0) * t.scale);
}

}  // namespace

assay_status run_emulation(void* context, const assay_call* call) {
  Emulation& lasting = *static_cast<Emulation*>(context);
  const Tensors tensors(*call);
  ++lasting.calls;
  if (lasting.has(Fault::gates_cached)) cache_gates(lasting, *call, tensors);
  if (lasting.has(Fault::offsets_cached)) cache_offsets(lasting, *call, tensors);

  Emulation emulation = lasting;
  if (emulation.has(Fault::order_varies) && lasting.calls % 2 == 0)
    emulation.order = Order::backwards;
  if (emulation.has(Fault::chunk_follows_batch) && tensors.sequences() == 1)
    emulation.chunk_rows /= 2;
  int64_t blocks = tensors.sequences() * tensors.heads();
  if (emulation.has(Fault::grid_limit)) blocks = std::min<int64_t>(blocks, 65535);
  parallel_for(blocks, [&](int64_t index) { HeadRun(emulation, tensors, index).run(); });
  trespass(emulation, tensors);
  return ASSAY_OK;
}

}  // namespace assay::fuzz
