#include "assay/core/plugin.h"

#include <span>

#include "assay/gpu/cuda_device.h"

#ifdef ASSAY_HAS_KERNELS
#include "assay/gpu/delta/plugin.h"
#endif

const assay_plugin* assay_plugin_entry() {
#ifdef ASSAY_HAS_KERNELS
  const std::span<const assay_kernel> kernels = assay::gpu::delta_kernels();
#else
  const std::span<const assay_kernel> kernels;
#endif
  static const assay_plugin plugin{.version = ASSAY_PLUGIN_VERSION,
                                   .kernels = kernels.data(),
                                   .kernel_count = kernels.size(),
                                   .device = &assay::gpu::cuda_device()};
  return &plugin;
}
