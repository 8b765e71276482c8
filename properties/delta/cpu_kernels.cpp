#include "assay/properties/delta/cpu_kernels.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include "assay/core/parallel.h"
#include "assay/core/strided_view.h"

namespace assay::delta {
namespace {

using Floats = std::vector<float>;

float dot(const Floats& a, const Floats& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0F);
}

void add_scaled(Floats& to, float factor, const Floats& from) {
  for (size_t i = 0; i < to.size(); ++i) to[i] += factor * from[i];
}

// One sequence of one value head, with its state.
class Stream {
 public:
  Stream(const assay_call& call, int64_t sequence, int64_t head)
      : q_(call, "q"),
        k_(call, "k"),
        v_(call, "v"),
        beta_(call, "beta"),
        g_(call, "g"),
        o_(call, "o"),
        head_(head),
        key_head_(head / (v_.extent(1) / k_.extent(1))),
        l2norm_(assay_find_option(&call, "l2norm", 0) != 0),
        scale_(static_cast<float>(assay_find_option(&call, "scale", 1 / std::sqrt(k_.extent(2))))),
        state_(k_.extent(2), Floats(v_.extent(2))) {
    const StridedView initial(call, "initial_state");
    for (int64_t i = 0; initial && i < k_.extent(2); ++i) {
      for (int64_t j = 0; j < v_.extent(2); ++j) state_[i][j] = initial(sequence, head, i, j);
    }
  }

  int64_t updates() const { return k_.extent(0) / std::max<int64_t>(q_.extent(0), 1); }
  Floats query(int64_t token) const { return normalised(row_of(q_, token, key_head_)); }
  Floats key(int64_t row) const { return normalised(row_of(k_, row, key_head_)); }
  Floats value(int64_t row) const { return row_of(v_, row, head_); }
  float beta(int64_t row) const { return beta_(row, head_); }
  float log_gate(int64_t token) const { return g_ ? std::max(g_(token, head_), -128.0F) : 0; }

  // factor · Sᵀx
  Floats recall(const Floats& x, float factor) const {
    Floats result(v_.extent(2));
    for (size_t i = 0; i < x.size(); ++i) add_scaled(result, x[i], state_[i]);
    for (float& element : result) element *= factor;
    return result;
  }
  void decay(float factor) {
    for (Floats& row : state_) {
      for (float& element : row) element *= factor;
    }
  }
  void write(const Floats& key, const Floats& value, float factor) {
    for (size_t i = 0; i < key.size(); ++i) add_scaled(state_[i], factor * key[i], value);
  }

  void store_output(int64_t token, const Floats& output) const {
    for (size_t j = 0; j < output.size(); ++j)
      o_.store(o_.offset(token, head_, j), scale_ * output[j]);
  }
  void store_state(const StridedView& states, int64_t sequence) const {
    for (int64_t i = 0; i < k_.extent(2); ++i) {
      for (int64_t j = 0; j < v_.extent(2); ++j) {
        states.store(states.offset(sequence, head_, i, j), state_[i][j]);
      }
    }
  }

 private:
  static Floats row_of(const StridedView& tensor, int64_t row, int64_t head) {
    Floats values(tensor.extent(2));
    for (size_t i = 0; i < values.size(); ++i) values[i] = tensor(row, head, i);
    return values;
  }
  Floats normalised(Floats x) const {
    const float factor = l2norm_ ? 1 / std::sqrt(dot(x, x) + 1e-6F) : 1;
    for (float& element : x) element *= factor;
    return x;
  }

  StridedView q_, k_, v_, beta_, g_, o_;
  int64_t head_;
  int64_t key_head_;
  bool l2norm_;
  float scale_;
  std::vector<Floats> state_;
};

void run_recurrent(Stream& stream, int64_t begin, int64_t end) {
  for (int64_t token = begin; token < end; ++token) {
    stream.decay(std::exp(stream.log_gate(token)));
    for (int64_t row = token * stream.updates(); row < (token + 1) * stream.updates(); ++row) {
      const Floats key = stream.key(row);
      Floats missing = stream.recall(key, -1);
      add_scaled(missing, 1, stream.value(row));
      stream.write(key, missing, stream.beta(row));
    }
    stream.store_output(token, stream.recall(stream.query(token), 1));
  }
}

// Within a chunk the state stands still, and the updates since are kept as a list.
void run_chunk(Stream& stream, int64_t begin, int64_t end) {
  struct Update {
    Floats key;
    Floats correction;
    float gate_sum;
  };
  std::vector<Update> updates;
  float gate_sum = 0;
  const auto recall = [&](const Floats& x) {
    Floats result = stream.recall(x, std::exp(gate_sum));
    for (const Update& update : updates) {
      add_scaled(result, dot(x, update.key) * std::exp(gate_sum - update.gate_sum),
                 update.correction);
    }
    return result;
  };
  for (int64_t token = begin; token < end; ++token) {
    gate_sum += stream.log_gate(token);
    for (int64_t row = token * stream.updates(); row < (token + 1) * stream.updates(); ++row) {
      Update update{stream.key(row), stream.value(row), gate_sum};
      add_scaled(update.correction, -1, recall(update.key));
      for (float& element : update.correction) element *= stream.beta(row);
      updates.push_back(update);
    }
    stream.store_output(token, recall(stream.query(token)));
  }
  stream.decay(std::exp(gate_sum));
  for (const Update& update : updates) {
    stream.write(update.key, update.correction, std::exp(gate_sum - update.gate_sum));
  }
}

void run_chunked(Stream& stream, int64_t begin, int64_t end) {
  constexpr int64_t kChunkTokens = 16;
  for (; begin < end; begin += kChunkTokens)
    run_chunk(stream, begin, std::min(begin + kChunkTokens, end));
}

template <void (*RunStream)(Stream&, int64_t, int64_t)>
assay_status run_heads(void* /*context*/, const assay_call* call) {
  const StridedView offsets(*call, "cu_seqlens");
  const StridedView states(*call, "final_state");
  const int64_t tokens = StridedView(*call, "q").extent(0);
  const auto boundary = [&](int64_t i) {
    return offsets ? static_cast<int64_t>(offsets.load(i)) : i * tokens;
  };
  const int64_t heads = states.extent(1);
  parallel_for(states.extent(0) * heads, [&](int64_t index) {
    const int64_t sequence = index / heads;
    Stream stream(*call, sequence, index % heads);
    RunStream(stream, boundary(sequence), boundary(sequence + 1));
    stream.store_state(states, sequence);
  });
  return ASSAY_OK;
}

constexpr assay_kernel fp32_kernel(const char* name, decltype(assay_kernel::run) run) {
  assay_kernel kernel{};
  kernel.name = name;
  kernel.declaration = R"({"op": "delta.prefill", "precision": "fp32",
                           "promises": ["deterministic", "batch-invariant"]})";
  kernel.run = run;
  return kernel;
}

}  // namespace

std::span<const assay_kernel> cpu_kernels() {
  static constexpr std::array kKernels{
      fp32_kernel("delta-prefill-cpu-recurrent", run_heads<run_recurrent>),
      fp32_kernel("delta-prefill-cpu-chunked", run_heads<run_chunked>)};
  return kKernels;
}

}  // namespace assay::delta
