#include "assay/fuzz/delta/emulated_head.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace assay::fuzz {
namespace {

void cache_gates(Emulation& emulation, const Tensors& t) {
  if (!t.g) return;
  const void* address = assay_find_tensor(&t.call, "g")->data;
  const int64_t count = t.tokens() * t.heads();
  if (address == emulation.cached_address && std::ssize(emulation.cached_gates) == count) return;
  emulation.cached_address = address;
  emulation.cached_gates.resize(count);
  for (int64_t i = 0; i < count; ++i) emulation.cached_gates[i] = t.g(i / t.heads(), i % t.heads());
}

void cache_offsets(Emulation& emulation, const Tensors& t) {
  if (!t.offsets) return;
  const void* address = assay_find_tensor(&t.call, "cu_seqlens")->data;
  std::vector<int64_t>& cached = emulation.cached_offsets;
  if (address == emulation.cached_address && std::ssize(cached) == t.sequences() + 1 &&
      cached.back() == t.tokens()) {
    return;
  }
  emulation.cached_address = address;
  cached.clear();
  for (int64_t i = 0; i <= t.sequences(); ++i) cached.push_back(t.boundary(i));
}

}  // namespace

Tensors::Tensors(const assay_call& of_call)
    : call(of_call),
      q(call, "q"),
      k(call, "k"),
      v(call, "v"),
      beta(call, "beta"),
      g(call, "g"),
      a(call, "a"),
      b(call, "b"),
      initial(call, "initial_state"),
      offsets(call, "cu_seqlens"),
      l2norm(assay_find_option(&call, "l2norm", 0) != 0),
      default_scale(1 / std::sqrt(q.extent(2))),
      scale(assay_find_option(&call, "scale", default_scale)) {}

int64_t Tensors::sequences() const {
  if (offsets) return offsets.extent(0) - 1;
  return named("slots") ? tokens() : 1;
}

int64_t Tensors::boundary(int64_t i) const {
  return offsets ? static_cast<int64_t>(offsets.load(i)) : i * tokens() / sequences();
}

EmulatedHead::EmulatedHead(const Emulation& emulation, const Tensors& tensors, int64_t index)
    : e_(emulation),
      t_(tensors),
      sequence_(index / t_.heads()),
      head_(index % t_.heads()),
      key_head_(find_key_head()),
      n_(t_.updates()),
      begin_(boundary(sequence_) * n_),
      end_(boundary(sequence_ + 1) * n_) {}

float EmulatedHead::scale() const {
  return static_cast<float>(e_.has(Fault::scale_ignored) ? t_.default_scale : t_.scale);
}

float EmulatedHead::beta(int64_t row) const {
  float result = t_.b ? 1 / (1 + std::exp(-t_.b(row, head_))) : t_.beta(row, head_);
  if (assay_find_option(&t_.call, "double_beta", 0) != 0 && !e_.has(Fault::double_beta_ignored))
    result *= 2;
  if (e_.has(Fault::narrow_beta)) result = round_to_bf16(result);
  return e_.has(Fault::beta_clamped) ? std::min(result, 1.0F) : result;
}

float EmulatedHead::raw_gate(int64_t token) const {
  const float bias = t_.named("dt_bias")(head_);
  const float x = t_.a(token, head_) + (e_.has(Fault::bias_after_softplus) ? 0 : bias);
  float step = x > 20 && !e_.has(Fault::softplus_overflows) ? x : std::log(1 + std::exp(x));
  if (e_.has(Fault::bias_after_softplus)) step *= std::exp(bias);
  return -std::exp(t_.named("A_log")(head_)) * step;
}

int64_t EmulatedHead::find_key_head() const {
  const int64_t key_heads = t_.k.extent(1);
  const int64_t group = t_.heads() / key_heads;
  if (e_.has(Fault::tiled_heads)) return head_ % key_heads;
  if (!e_.has(Fault::group_as_shift)) return head_ / group;
  return head_ >> std::bit_width(static_cast<uint64_t>(group - 1));
}

int64_t EmulatedHead::boundary(int64_t i) const {
  return e_.has(Fault::offsets_cached) && t_.offsets ? e_.cached_offsets[i] : t_.boundary(i);
}

SmallMatrix EmulatedHead::initial_state() const {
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

int64_t EmulatedHead::source_row(int64_t row) const {
  return e_.has(Fault::updates_reversed) ? row + n_ - 1 - 2 * (row % n_) : row;
}

float EmulatedHead::value(int64_t row, int64_t column) const {
  const int64_t offset = t_.v.offset(row, head_, column);
  auto result = static_cast<float>(
      t_.v.load(e_.has(Fault::offset_wraps) ? static_cast<int32_t>(offset) : offset));
  if (e_.has(Fault::masked_by_zero) && row + 1 == end_ && end_ < t_.v.extent(0)) {
    result += 0 * t_.v(end_, head_, column);
  }
  return result;
}

bool EmulatedHead::takes_gate_before(int64_t row) const {
  constexpr int64_t kPieceRows = 1024;
  if (e_.has(Fault::neighbours_gate)) return row == begin_ && row % e_.chunk_rows != 0;
  return e_.has(Fault::piece_repeats_gate) && row > begin_ && (row - begin_) % kPieceRows == 0;
}

float EmulatedHead::gate(int64_t row) const {
  if (!(t_.g || t_.a) || (row % n_ != 0 && !e_.has(Fault::gate_per_update))) return 0;
  if (e_.has(Fault::gate_of_first_token)) row = begin_;
  if (t_.a) return std::max(raw_gate(row / n_), -128.0F);
  const int64_t packed_offset = row / n_ * t_.heads() + head_;
  float stored = t_.g(row / n_, head_);
  if (e_.has(Fault::contiguous_gates)) stored = static_cast<float>(t_.g.load(packed_offset));
  if (e_.has(Fault::gates_cached)) stored = e_.cached_gates[packed_offset];
  if (e_.has(Fault::narrow_decay)) stored = std::log(round_to_bf16(std::exp(stored)));
  if (e_.has(Fault::linear_gate)) stored = std::log(stored);
  if (takes_gate_before(row)) stored += t_.g(row / n_ - 1, head_);
  return std::max(stored, -128.0F);
}

SmallMatrix EmulatedHead::normalised(const SmallMatrix& x) const {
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

ChunkInputs EmulatedHead::load_chunk(int64_t first, int64_t rows) const {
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
    chunk.beta.push_back(beta(source_row(row)));
    chunk.gate.push_back(gate(row));
  }
  if (!t_.l2norm || e_.has(Fault::l2norm_ignored)) return chunk;
  chunk.k = normalised(chunk.k);
  if (!e_.has(Fault::query_not_normalised)) chunk.q = normalised(chunk.q);
  return chunk;
}

void EmulatedHead::store_outputs(int64_t first, const SmallMatrix& outputs) const {
  const StridedView o = t_.named("o");
  for (int64_t i = 0; i < outputs.rows(); ++i) {
    const int64_t row = first + i;
    if (row % n_ != (e_.has(Fault::first_update_read) ? 0 : n_ - 1)) continue;
    if (e_.has(Fault::last_row_unwritten) && row + 1 == end_ && i == 0) continue;
    for (int64_t j = 0; j < outputs.columns(); ++j) {
      o.store(o.offset(row / n_, head_, j), scale() * outputs(i, j));
    }
  }
}

void EmulatedHead::store_state(const StridedView& states, int64_t index,
                               const SmallMatrix& state) const {
  const bool swapped = e_.has(Fault::transposed_final_state) && state.rows() == state.columns();
  for (int64_t i = 0; states && i < state.rows(); ++i) {
    for (int64_t j = 0; j < state.columns(); ++j) {
      states.store(states.offset(index, head_, i, j), swapped ? state(j, i) : state(i, j));
    }
  }
}

Emulation begin_call(Emulation& lasting, const Tensors& tensors) {
  ++lasting.calls;
  if (lasting.has(Fault::gates_cached)) cache_gates(lasting, tensors);
  if (lasting.has(Fault::offsets_cached)) cache_offsets(lasting, tensors);

  Emulation emulation = lasting;
  if (emulation.has(Fault::order_varies) && lasting.calls % 2 == 0)
    emulation.order = Order::backwards;
  if (emulation.has(Fault::chunk_follows_batch) && tensors.sequences() == 1)
    emulation.chunk_rows /= 2;
  return emulation;
}

int64_t blocks_of(const Emulation& emulation, const Tensors& tensors) {
  const int64_t blocks = tensors.sequences() * tensors.heads();
  return emulation.has(Fault::grid_limit) ? std::min<int64_t>(blocks, 65535) : blocks;
}

void trespass(const Emulation& emulation, const Tensors& tensors, const StridedView& output) {
  if (tensors.tokens() == 0) return;
  if (emulation.has(Fault::writes_past_end) && tensors.tokens() % emulation.chunk_rows != 0) {
    output.store(output.offset(output.extent(0) - 1, output.extent(1) - 1, output.extent(2)), 0);
  }
  if (emulation.has(Fault::scales_query_in_place))
    tensors.q.store(0, tensors.q.load(0) * tensors.scale);
}

}  // namespace assay::fuzz
