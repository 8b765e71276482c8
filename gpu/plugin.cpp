#include "assay/core/plugin.h"

#include <vector>

#include "assay/gpu/cuda_device.h"

#ifdef ASSAY_HAS_KERNELS
#include "assay/gpu/delta/plugin.h"
#include "assay/gpu/layer/plugin.h"
#include "assay/gpu/ncp/plugin.h"
#include "assay/gpu/pace/plugin.h"
#endif

namespace {

std::vector<assay_kernel> all_kernels() {
  std::vector<assay_kernel> kernels;
#ifdef ASSAY_HAS_KERNELS
  for (const auto& some : {assay::gpu::delta_kernels(), assay::gpu::layer_kernels(),
                           assay::gpu::pace_kernels(), assay::gpu::ncp_kernels()})
    kernels.insert(kernels.end(), some.begin(), some.end());
#endif
  return kernels;
}

}  // namespace

const assay_plugin* assay_plugin_entry() {
  static const std::vector<assay_kernel> kernels = all_kernels();
  static const assay_plugin plugin{.version = ASSAY_PLUGIN_VERSION,
                                   .kernels = kernels.data(),
                                   .kernel_count = kernels.size(),
                                   .device = &assay::gpu::cuda_device()};
  return &plugin;
}
