// In terms of each update's e = u/β and x = dV/β, which the reference's chunked form does not use.
#include <algorithm>
#include <cmath>

#include "assay/core/parallel.h"
#include "assay/fuzz/delta/emulated_head.h"

namespace assay::fuzz {
namespace {

// With a row for each update.
struct ChunkGradients {
  SmallMatrix q, k, v;
  std::vector<float> beta, gate;
};

SmallMatrix times(const SmallMatrix& x, float factor) {
  return x.with([&](int64_t, int64_t, float value) { return factor * value; });
}

class BackwardStep {
 public:
  BackwardStep(const Emulation& emulation, const ChunkInputs& in, const SmallMatrix& state,
               const SmallMatrix& d_o, float scale)
      : emulation_(emulation),
        in_(in),
        step_(emulation, in),
        state_(state),
        d_o_(d_o),
        scale_(scale),
        e_(step_.solve(
            step_.inverse(step_.decayed_scores(in.k).with(
                [&](int64_t i, int64_t j, float x) { return j < i ? x * in.beta[j] : 0; })),
            step_.missing(state))) {}

  // Moves the state's gradient back past the chunk.
  ChunkGradients run(SmallMatrix& d_state) const {
    const int64_t rows = e_.rows();
    const SmallMatrix scores = step_.decayed_scores(in_.q);
    const SmallMatrix x = find_x(times(step_.product(scores.transposed(), d_o_), scale_) +
                                 scale_rows(step_.to_end(), step_.product(in_.k, d_state)));
    const SmallMatrix agreement = step_.product(x, e_.transposed());
    const SmallMatrix d_m = agreement.with([&](int64_t i, int64_t j, float value) {
      return j < i ? -in_.beta[i] * in_.beta[j] * value * step_.decay(i, j) : 0;
    });
    const SmallMatrix d_p =
        step_.product(d_o_, e_.transposed()).with([&](int64_t i, int64_t j, float value) {
          return j <= i ? scale_ * in_.beta[j] * value * step_.decay(i, j) : 0;
        });
    const SmallMatrix d_v = scale_rows(in_.beta, x);
    const SmallMatrix read =
        times(scale_rows(step_.from_start(), step_.product(d_o_, state_.transposed())), scale_);
    const SmallMatrix recalled =
        scale_rows(step_.from_start(), step_.product(d_v, state_.transposed()));
    const SmallMatrix written =
        scale_rows(step_.to_end(), scale_rows(in_.beta, step_.product(e_, d_state.transposed())));
    const SmallMatrix reading = step_.product(d_m, in_.k) - recalled;
    const SmallMatrix writing =
        step_.product(d_m.transposed(), in_.k) + step_.product(d_p.transposed(), in_.q) + written;
    ChunkGradients d{read + step_.product(d_p, in_.k), reading + writing, d_v,
                     std::vector<float>(rows), std::vector<float>(rows)};

    float d_gate = 0;
    for (int64_t i = 0; i < state_.rows(); ++i)
      d_gate += step_.from_start().back() * state_.dot(i, d_state);
    if (emulation_.has(Fault::gate_sum_not_closed) && in_.first_row > 0) d_gate = 0;
    for (int64_t i = 0; i < rows; ++i) d_gate += in_.k.dot(i, written);
    for (int64_t i = rows - 1; i >= 0; --i) {
      d.beta[i] = agreement(i, i);
      if (emulation_.has(Fault::beta_gradient_divided))
        d.beta[i] *= in_.beta[i] / std::max(in_.beta[i], 1e-2F);
      d.gate[i] = d_gate += in_.q.dot(i, d.q) + in_.k.dot(i, reading) - in_.k.dot(i, writing);
    }
    retreat(d_v, d_state);
    return d;
  }

 private:
  SmallMatrix find_x(const SmallMatrix& d_u) const {
    const SmallMatrix t = step_.inverse(step_.interactions()).transposed();
    const float largest = emulation_.has(Fault::chunk_wide_upstream_scale)
                              ? std::max(d_o_.largest_magnitude(), 1.0F)
                              : 1;
    return times(step_.solve(t, times(d_u, 1 / largest)), largest);
  }

  void retreat(const SmallMatrix& d_v, SmallMatrix& d_state) const {
    const std::vector<float>& from_start = step_.from_start();
    const bool is_early = emulation_.has(Fault::gradient_decay_early) && from_start.size() > 1;
    d_state = step_.carried(
        times(d_state, from_start.rbegin()[is_early ? 1 : 0]) +
        times(step_.product(in_.q.transposed(), scale_rows(from_start, d_o_)), scale_) -
        step_.product(in_.k.transposed(), scale_rows(from_start, d_v)));
    if (!emulation_.has(Fault::narrow_state_gradient)) return;
    d_state = d_state.with([](int64_t, int64_t, float value) { return round_to_bf16(value); });
  }

  const Emulation& emulation_;
  const ChunkInputs& in_;
  ChunkStep step_;
  const SmallMatrix& state_;
  const SmallMatrix& d_o_;  // Zero but in a token's last row.
  float scale_;
  SmallMatrix e_;
};

// One sequence of one key head.
class KeyHeadRun {
 public:
  KeyHeadRun(const Emulation& emulation, const Tensors& tensors, const EmulatedHead& any_member)
      : e_(emulation),
        t_(tensors),
        n_(tensors.updates()),
        begin_(any_member.begin()),
        d_q_(any_member.end() - begin_, tensors.k.extent(2)),
        d_k_(d_q_) {}

  void add(const EmulatedHead& head) {
    if (e_.has(Fault::group_overwritten)) d_k_ = SmallMatrix(d_k_.rows(), d_k_.columns());
    std::vector<ChunkInputs> chunks;
    std::vector<SmallMatrix> states{head.initial_state()};
    for (int64_t first = begin_; first < head.end(); first += e_.chunk_rows) {
      chunks.push_back(head.load_chunk(first, std::min(e_.chunk_rows, head.end() - first)));
      SmallMatrix state = states.back();
      ChunkStep(e_, chunks.back()).run(state);
      states.push_back(std::move(state));
    }
    const StridedView d_final = t_.named("d_final_state");
    SmallMatrix d_state = states.back().with([&](int64_t i, int64_t j, float) {
      return d_final && !e_.has(Fault::final_gradient_ignored)
                 ? d_final(head.sequence(), head.head(), i, j)
                 : 0;
    });
    for (int64_t c = std::ssize(chunks) - 1; c >= 0; --c) {
      const SmallMatrix d_o = upstream(head, chunks[c]);
      const SmallMatrix before = d_state;
      store(head, chunks[c].first_row,
            BackwardStep(e_, chunks[c], states[c], d_o, head.scale()).run(d_state));
      if (e_.has(Fault::zero_upstream_skipped) && d_o.largest_magnitude() == 0) d_state = before;
    }
    head.store_state(t_.named("d_initial_state"), head.sequence(), d_state);
  }

  void finish(int64_t key_head) const {
    for (int64_t i = 0; i < d_k_.rows(); ++i) {
      store_through_norm(t_.k, t_.named("d_k"), begin_ + i, key_head, d_k_, i);
      if (i % n_ == n_ - 1)
        store_through_norm(t_.q, t_.named("d_q"), (begin_ + i) / n_, key_head, d_q_, i);
    }
  }

 private:
  SmallMatrix upstream(const EmulatedHead& head, const ChunkInputs& chunk) const {
    const StridedView d_o = t_.named("d_o");
    return chunk.v.with([&](int64_t i, int64_t j, float) {
      const int64_t row = begin_ + chunk.first_row + i;
      const int64_t token =
          (e_.has(Fault::upstream_of_first_token) ? begin_ + chunk.first_row : row) / n_;
      const float value = row % n_ == n_ - 1 ? d_o(token, head.head(), j) : 0;
      return e_.has(Fault::upstream_through_fp16) ? round_to_fp16(value) : value;
    });
  }

  void store(const EmulatedHead& head, int64_t first_row, const ChunkGradients& d) {
    const StridedView d_v = t_.named("d_v");
    const StridedView d_beta = t_.named("d_beta");
    const StridedView d_g = t_.named("d_g");
    for (int64_t i = 0; i < d.v.rows(); ++i) {
      const int64_t row = begin_ + first_row + i;
      for (int64_t j = 0; j < d_k_.columns(); ++j) {
        d_q_(first_row + i, j) += d.q(i, j);
        d_k_(first_row + i, j) += d.k(i, j);
      }
      if (e_.has(Fault::last_row_unwritten) && row + 1 == head.end() && i == 0) continue;
      for (int64_t j = 0; j < d.v.columns(); ++j)
        d_v.store(d_v.offset(row, head.head(), j), d.v(i, j));
      d_beta.store(d_beta.offset(row, head.head()), d.beta[i]);
      if (d_g && row % n_ == (e_.has(Fault::gate_gradient_of_last_update) ? n_ - 1 : 0)) {
        d_g.store(d_g.offset(row / n_, head.head()), d.gate[i]);
      }
    }
  }

  void store_through_norm(const StridedView& input, const StridedView& gradient, int64_t row,
                          int64_t head, const SmallMatrix& d, int64_t i) const {
    float squares = 1e-6F;
    float along = 0;
    for (int64_t j = 0; t_.l2norm && j < d.columns(); ++j) {
      squares += input(row, head, j) * input(row, head, j);
      along += e_.has(Fault::norm_not_projected) ? 0 : input(row, head, j) * d(i, j);
    }
    for (int64_t j = 0; j < d.columns(); ++j) {
      gradient.store(gradient.offset(row, head, j),
                     t_.l2norm
                         ? (d(i, j) - input(row, head, j) * along / squares) / std::sqrt(squares)
                         : d(i, j));
    }
  }

  const Emulation& e_;
  const Tensors& t_;
  int64_t n_;
  int64_t begin_;
  SmallMatrix d_q_;
  SmallMatrix d_k_;
};

}  // namespace

assay_status emulate_backward(void* context, const assay_call* call) {
  const Tensors tensors(*call);
  const Emulation emulation = begin_call(*static_cast<Emulation*>(context), tensors);
  const int64_t key_heads = tensors.k.extent(1);
  parallel_for(tensors.sequences() * key_heads, [&](int64_t index) {
    const int64_t first = index / key_heads * tensors.heads();
    KeyHeadRun run(emulation, tensors, {emulation, tensors, first});
    for (int64_t member = first;
         member < std::min(first + tensors.heads(), blocks_of(emulation, tensors)); ++member) {
      const EmulatedHead head(emulation, tensors, member);
      if (head.key_head() == index % key_heads) run.add(head);
    }
    run.finish(index % key_heads);
  });
  trespass(emulation, tensors, tensors.named("d_q"));
  return ASSAY_OK;
}

}  // namespace assay::fuzz
