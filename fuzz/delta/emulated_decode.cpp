// Each token is a chunk.
#include <algorithm>

#include "assay/core/parallel.h"
#include "assay/fuzz/delta/emulated_head.h"

namespace assay::fuzz {
namespace {

class SlotRun {
 public:
  SlotRun(const Emulation& emulation, const Tensors& tensors, int64_t index)
      : e_(emulation),
        t_(tensors),
        head_(emulation, tensors, index),
        pool_(tensors.named("pool")),
        token_slots_(tensors.named("token_slots")),
        slot_(own_slot()) {}

  void run() const {
    const int64_t n = t_.updates();
    if (slot_ < 0 && e_.has(Fault::padded_output_unwritten)) return;
    SmallMatrix state = start();
    for (int64_t first = head_.begin(); first < head_.end(); first += n) {
      const SmallMatrix before = state;
      const ChunkInputs token = head_.load_chunk(first, n);
      const SmallMatrix outputs = ChunkStep(e_, token).run(state);
      head_.store_outputs(first, slot_ < 0 ? SmallMatrix(n, outputs.columns()) : outputs);
      if (token_slots_ && slot_ >= 0) {
        store(static_cast<int64_t>(token_slots_.load(first / n)),
              e_.has(Fault::stores_before_token) ? before : state);
      }
      if (e_.has(Fault::pool_type_between_tokens) && pool_.dtype() == DType::bf16) {
        state = state.with([](int64_t, int64_t, float x) { return round_to_bf16(x); });
      }
    }
    if (!token_slots_ || e_.has(Fault::speculation_overwrites_start)) store(slot_, state);
    if (slot_ < 0 && e_.has(Fault::padding_on_slot_zero)) store(0, state);
  }

 private:
  int64_t own_slot() const {
    const auto slot = static_cast<int64_t>(t_.named("slots").load(head_.sequence()));
    return slot >= 0 && e_.has(Fault::slot_is_sequence) ? head_.sequence() : slot;
  }

  SmallMatrix start() const {
    const StridedView fresh = t_.named("fresh");
    const bool is_fresh =
        fresh && fresh.load(head_.sequence()) != 0 && !e_.has(Fault::fresh_ignored);
    const bool swapped = e_.has(Fault::transposed_state) && pool_.extent(2) == pool_.extent(3);
    const bool dropped =
        e_.has(Fault::lone_sequence_drops_state) && t_.offsets && t_.sequences() == 1;
    const bool is_short =
        e_.has(Fault::short_call_drops_state) && head_.end() - head_.begin() == t_.updates();
    int64_t first = pool_.offset(slot_);
    if (e_.has(Fault::contiguous_slots))
      first = slot_ * pool_.extent(1) * pool_.extent(2) * pool_.extent(3);
    if (e_.has(Fault::slot_offset_wraps)) first = static_cast<int32_t>(first);
    return {pool_.extent(2), pool_.extent(3), [&](int64_t i, int64_t j) {
              if (slot_ < 0 || dropped || is_short || (is_fresh && !e_.has(Fault::fresh_by_factor)))
                return 0.0F;
              const double stored = pool_.load(
                  first + pool_.offset(0, head_.head(), swapped ? j : i, swapped ? i : j));
              return static_cast<float>(is_fresh ? 0 * stored : stored);
            }};
  }

  void store(int64_t slot, const SmallMatrix& state) const {
    if (slot >= 0) head_.store_state(pool_, slot, state);
  }

  const Emulation& e_;
  const Tensors& t_;
  EmulatedHead head_;
  StridedView pool_;
  StridedView token_slots_;
  int64_t slot_;
};

}  // namespace

assay_status emulate_decode(void* context, const assay_call* call) {
  const Tensors tensors(*call);
  Emulation emulation = begin_call(*static_cast<Emulation*>(context), tensors);
  // A token's products are too short for the size of a chunk to show, so here the order follows.
  if (emulation.has(Fault::chunk_follows_batch) && tensors.sequences() == 1)
    emulation.order = Order::backwards;
  const int runs = emulation.has(Fault::tuning_repeats_update) && emulation.calls == 1 ? 2 : 1;
  for (int run = 0; run < runs; ++run) {
    parallel_for(blocks_of(emulation, tensors),
                 [&](int64_t index) { SlotRun(emulation, tensors, index).run(); });
  }
  trespass(emulation, tensors, tensors.named("o"));
  return ASSAY_OK;
}

}  // namespace assay::fuzz
