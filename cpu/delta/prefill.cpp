#include <algorithm>
#include <array>
#include <cmath>

#include "assay/core/parallel.h"
#include "assay/cpu/delta/kernels.h"
#include "assay/cpu/stream/stream.h"

namespace assay::delta {
namespace cpu {
namespace {

void run_token(const Stream& stream, State& state, const StridedView& o, int64_t token,
               int64_t /*end*/) {
  stream.advance(state, token);
  store_row(o, token, stream.head(), state.recall(stream.query(token), stream.scale()));
}

// Within a chunk the state stands still, and the updates since are kept as a list.
void run_chunk(const Stream& stream, State& state, const StridedView& o, int64_t begin,
               int64_t end) {
  struct Update {
    Floats key;
    Floats correction;
    float gate_sum;
  };
  std::vector<Update> updates;
  float gate_sum = 0;
  const auto recall = [&](const Floats& x) {
    Floats result = state.recall(x, std::exp(gate_sum));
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
    store_row(o, token, stream.head(), recall(stream.query(token)), stream.scale());
  }
  state.decay(std::exp(gate_sum));
  for (const Update& update : updates) {
    state.write(update.key, update.correction, std::exp(gate_sum - update.gate_sum));
  }
}

// `Run` takes so many tokens at a time.
template <auto Run, int64_t Tokens>
assay_status run_heads(void* /*context*/, const assay_call* call) {
  const std::vector<int64_t> boundaries = boundaries_of(*call);
  const StridedView o(*call, "o");
  const int64_t heads = o.extent(1);
  parallel_for((std::ssize(boundaries) - 1) * heads, [&](int64_t index) {
    const int64_t sequence = index / heads;
    const Stream stream(*call, index % heads);
    State state = stream.zero_state();
    state.load({*call, "initial_state"}, sequence, stream.head());
    const int64_t end = boundaries[sequence + 1];
    for (int64_t token = boundaries[sequence]; token < end; token += Tokens) {
      Run(stream, state, o, token, std::min(token + Tokens, end));
    }
    state.store({*call, "final_state"}, sequence, stream.head());
  });
  return ASSAY_OK;
}

}  // namespace
}  // namespace cpu

std::span<const assay_kernel> cpu_prefill_kernels() {
  using namespace cpu;
  constexpr const char* kDeclaration = R"({"op": "delta.prefill", "precision": "fp32",
                                           "promises": ["deterministic", "batch-invariant"]})";
  static constexpr std::array kKernels{
      kernel_of("delta-prefill-cpu-recurrent", kDeclaration, run_heads<run_token, 1>),
      kernel_of("delta-prefill-cpu-chunked", kDeclaration, run_heads<run_chunk, 16>)};
  return kKernels;
}

}  // namespace assay::delta
