// A planted slowdown, for measuring the regression gate: our kernel, and then a pause of
// ASSAY_PAUSE_NS nanoseconds on the device.
#include <cuda_runtime.h>

#include <cstdlib>

#include "assay/core/plugin_library.h"

namespace {

__global__ void pause_for(unsigned long long nanoseconds) {
  const auto now = [] {
    unsigned long long time;
    asm volatile("mov.u64 %0, %globaltimer;" : "=l"(time));
    return time;
  };
  for (const unsigned long long start = now(); now() - start < nanoseconds;) {
  }
}

const assay_kernel& ours() {
  static const assay_kernel& kernel = assay::load_plugin(assay::bundled_plugin("gpu")).kernels[0];
  return kernel;
}

assay_status run(void* context, const assay_call* call) {
  const assay_status status = ours().run(context, call);
  const char* pause = std::getenv("ASSAY_PAUSE_NS");
  if (pause != nullptr)
    pause_for<<<1, 1, 0, static_cast<cudaStream_t>(call->stream)>>>(
        std::strtoull(pause, nullptr, 10));
  return status;
}

}  // namespace

const assay_plugin* assay_plugin_entry() {
  static assay_kernel kernel = ours();
  kernel.run = run;
  static const assay_plugin plugin{ASSAY_PLUGIN_VERSION, &kernel, 1, nullptr};
  return &plugin;
}
