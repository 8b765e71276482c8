#include <algorithm>

#include "assay/core/parallel.h"
#include "assay/fuzz/delta/emulated_head.h"

namespace assay::fuzz {

assay_status emulate_prefill(void* context, const assay_call* call) {
  const Tensors tensors(*call);
  const Emulation emulation = begin_call(*static_cast<Emulation*>(context), tensors);
  parallel_for(blocks_of(emulation, tensors), [&](int64_t index) {
    const EmulatedHead head(emulation, tensors, index);
    if (emulation.has(Fault::trailing_empty_skipped) && head.begin() == tensors.v.extent(0)) return;
    SmallMatrix state = head.initial_state();
    for (int64_t first = head.begin(); first < head.end(); first += emulation.chunk_rows) {
      const ChunkInputs chunk =
          head.load_chunk(first, std::min(emulation.chunk_rows, head.end() - first));
      head.store_outputs(first, ChunkStep(emulation, chunk).run(state));
    }
    head.store_state(tensors.named("final_state"), head.sequence(), state);
  });
  trespass(emulation, tensors, tensors.named("o"));
  return ASSAY_OK;
}

}  // namespace assay::fuzz
