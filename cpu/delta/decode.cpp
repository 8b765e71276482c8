#include "assay/core/parallel.h"
#include "assay/cpu/delta/kernels.h"
#include "assay/cpu/stream/stream.h"

namespace assay::delta {
namespace cpu {
namespace {

assay_status run_decode(void* /*context*/, const assay_call* call) {
  const StridedView pool(*call, "pool");
  // A call that has it needs no slots, and leaves these states as they are.
  const StridedView initial_state(*call, "initial_state");
  const StridedView slots(*call, "slots");
  const StridedView token_slots(*call, "token_slots");
  const StridedView fresh(*call, "fresh");
  const StridedView o(*call, "o");
  const bool has_offsets = static_cast<bool>(StridedView(*call, "cu_seqlens"));
  const std::vector<int64_t> boundaries = boundaries_of(*call);
  const auto is_slot = [&](double slot) {
    return slot >= 0 && slot < static_cast<double>(pool.extent(0));
  };
  const int64_t heads = o.extent(1);
  parallel_for((slots ? slots : pool).extent(0) * heads, [&](int64_t index) {
    const int64_t sequence = index / heads;
    const int64_t head = index % heads;
    const Stream stream(*call, head);
    const double slot = slots ? slots.load(sequence) : static_cast<double>(sequence);
    State state = stream.zero_state();
    const bool is_fresh = fresh && fresh.load(sequence) != 0;
    if (is_slot(slot) && !is_fresh)
      state.load(initial_state ? initial_state : pool, static_cast<int64_t>(slot), head);
    if (initial_state) state.store(pool, sequence, head);
    const int64_t end = has_offsets ? boundaries[sequence + 1] : sequence + 1;
    for (int64_t token = has_offsets ? boundaries[sequence] : sequence; token < end; ++token) {
      if (!is_slot(slot)) {
        store_row(o, token, head, Floats(o.extent(2)));
        continue;
      }
      stream.advance(state, token);
      store_row(o, token, head, state.recall(stream.query(token), stream.scale()));
      const double to = token_slots ? token_slots.load(token) : slot;
      if (is_slot(to) && (token_slots || token + 1 == end))
        state.store(pool, static_cast<int64_t>(to), head);
    }
  });
  return ASSAY_OK;
}

}  // namespace
}  // namespace cpu

assay_kernel cpu_decode_kernel() {
  return cpu::kernel_of("delta-decode-cpu", R"({"op": "delta.decode", "precision": "fp32",
                        "promises": ["deterministic", "batch-invariant"]})",
                        cpu::run_decode);
}

}  // namespace assay::delta
