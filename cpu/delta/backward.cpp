// No state is kept for any token. One sweep finds each update's e = v − Sᵀk, and one backwards its
// x = dSᵀk. With those known, each sweep runs again on the transposed matrix for d_q and d_k.
#include <cmath>
#include <string>

#include "assay/core/parallel.h"
#include "assay/cpu/delta/kernels.h"
#include "assay/cpu/stream/stream.h"

namespace assay::delta {
namespace cpu {
namespace {

// What State::write did to the matrix, done to its transpose with the very same roundings. A second
// sweep has no feedback, so any other rounding would outlast a matrix that has since shrunk.
void write_transposed(State& transposed, Floats key, const Floats& value, float factor) {
  for (float& x : key) x *= factor;
  const Floats& down = value;
  const Floats& across = key;
  transposed.write(down, across, 1);
}

class HeadBackward {
 public:
  HeadBackward(const assay_call& call, int64_t sequence, int64_t head, int64_t begin, int64_t end)
      : call_(call),
        stream_(call, head),
        d_o_(call, "d_o"),
        n_(stream_.updates()),
        begin_(begin),
        end_(end),
        first_(stream_.zero_state()),
        d_last_(first_),
        x_((end - begin) * n_) {
    first_.load({call, "initial_state"}, sequence, head);
    d_last_.load({call, "d_final_state"}, sequence, head);
    State state = first_;
    for (int64_t token = begin; token < end; ++token) {
      for (const Floats& missing : stream_.advance(state, token)) e_.push_back(missing);
    }
    d_gate_ = state.dot(d_last_);
    find_x().store({call, "d_initial_state"}, sequence, head);
  }

  // Stores this head's own gradients, and adds to those of its key head's normalised rows.
  void finish(std::vector<Floats>& d_q, std::vector<Floats>& d_k) {
    const std::vector<float> reads = add_as_readers(d_q, d_k);
    const StridedView d_v(call_, "d_v");
    const StridedView d_beta(call_, "d_beta");
    const StridedView d_g(call_, "d_g");
    const int64_t head = stream_.head();
    State d_state = d_last_.transposed();
    for (int64_t token = end_ - 1; token >= begin_; --token) {
      write_transposed(d_state, stream_.query(token), row_of(d_o_, token, head), stream_.scale());
      d_gate_ += reads[token - begin_];
      for (int64_t row = (token + 1) * n_ - 1; row >= token * n_; --row) {
        const int64_t i = row - begin_ * n_;
        const float beta = stream_.beta(row);
        add_scaled(d_k[i], 1, d_state.recall(e_[i], beta));
        write_transposed(d_state, stream_.key(row), x_[i], -beta);
        store_row(d_v, row, head, x_[i], beta);
        d_beta.store(d_beta.offset(row, head), dot(x_[i], e_[i]));
        d_gate_ -= beta * dot(x_[i], stream_.value(row));
      }
      d_state.decay(std::exp(stream_.log_gate(token)));
      if (d_g) d_g.store(d_g.offset(token, head), d_gate_);
    }
  }

 private:
  // Returns the gradient of the initial state.
  State find_x() {
    State d_state = d_last_;
    for (int64_t token = end_ - 1; token >= begin_; --token) {
      d_state.write(stream_.query(token), row_of(d_o_, token, stream_.head()), stream_.scale());
      for (int64_t row = (token + 1) * n_ - 1; row >= token * n_; --row) {
        const Floats key = stream_.key(row);
        d_state.write(key, x_[row - begin_ * n_] = d_state.recall(key, 1), -stream_.beta(row));
      }
      d_state.decay(std::exp(stream_.log_gate(token)));
    }
    return d_state;
  }

  // Returns q·d_q of each token.
  std::vector<float> add_as_readers(std::vector<Floats>& d_q, std::vector<Floats>& d_k) const {
    std::vector<float> reads;
    State state = first_.transposed();
    for (int64_t token = begin_; token < end_; ++token) {
      state.decay(std::exp(stream_.log_gate(token)));
      for (int64_t row = token * n_; row < (token + 1) * n_; ++row) {
        const int64_t i = row - begin_ * n_;
        add_scaled(d_k[i], 1, state.recall(x_[i], -stream_.beta(row)));
        write_transposed(state, stream_.key(row), e_[i], stream_.beta(row));
      }
      const Floats own = state.recall(row_of(d_o_, token, stream_.head()), stream_.scale());
      add_scaled(d_q[token - begin_], 1, own);
      reads.push_back(dot(own, stream_.query(token)));
    }
    return reads;
  }

  const assay_call& call_;
  Stream stream_;
  StridedView d_o_;
  int64_t n_;
  int64_t begin_;
  int64_t end_;
  State first_;
  State d_last_;
  std::vector<Floats> e_;
  std::vector<Floats> x_;
  float d_gate_ = 0;
};

// `gradients` are those of the normalised rows, from `first_row` on.
void store_gradients(const assay_call& call, const std::string& name, int64_t first_row,
                     int64_t head, std::vector<Floats> gradients) {
  const StridedView from(call, name.c_str());
  const StridedView to(call, ("d_" + name).c_str());
  const bool l2norm = assay_find_option(&call, "l2norm", 0) != 0;
  for (int64_t i = 0; i < std::ssize(gradients); ++i) {
    const Floats x = row_of(from, first_row + i, head);
    const float factor = l2norm ? norm_factor(x) : 1;
    if (l2norm) add_scaled(gradients[i], -factor * factor * dot(x, gradients[i]), x);
    store_row(to, first_row + i, head, gradients[i], factor);
  }
}

assay_status run_backward(void* /*context*/, const assay_call* call) {
  const std::vector<int64_t> boundaries = boundaries_of(*call);
  const StridedView k(*call, "k");
  const int64_t key_heads = k.extent(1);
  const int64_t group = StridedView(*call, "v").extent(1) / key_heads;
  const int64_t updates = Stream(*call, 0).updates();
  parallel_for((std::ssize(boundaries) - 1) * key_heads, [&](int64_t index) {
    const int64_t sequence = index / key_heads;
    const int64_t key_head = index % key_heads;
    const int64_t begin = boundaries[sequence];
    const int64_t end = boundaries[sequence + 1];
    std::vector d_q(end - begin, Floats(k.extent(2)));
    std::vector d_k((end - begin) * updates, Floats(k.extent(2)));
    for (int64_t head = key_head * group; head < (key_head + 1) * group; ++head) {
      HeadBackward(*call, sequence, head, begin, end).finish(d_q, d_k);
    }
    store_gradients(*call, "q", begin, key_head, d_q);
    store_gradients(*call, "k", begin * updates, key_head, d_k);
  });
  return ASSAY_OK;
}

}  // namespace
}  // namespace cpu

assay_kernel cpu_backward_kernel() {
  return cpu::kernel_of("delta-backward-cpu", R"({"op": "delta.backward", "precision": "fp32",
                        "promises": ["deterministic", "batch-invariant"]})",
                        cpu::run_backward);
}

}  // namespace assay::delta
