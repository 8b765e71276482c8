#include "assay/cpu/pace/kernels.h"

#include <array>

#include "assay/cpu/pace/pool_kernel.h"
#include "assay/cpu/pace/state_kernel.h"
#include "assay/cpu/stream/stream.h"

namespace assay::pace {

std::span<const assay_kernel> cpu_kernels() {
  using namespace cpu;
  using delta::cpu::kernel_of;
  constexpr auto kQuantize = run<StateKernel, &StateKernel::run_quantize>;
  constexpr auto kDequantize = run<StateKernel, &StateKernel::run_dequantize>;
  static constexpr std::array kKernels{
      kernel_of("pace-quantize-cpu",
                R"({"op": "pace.quantize", "precision": "fp32", "promises": ["deterministic"]})",
                kQuantize),
      kernel_of("pace-dequantize-cpu",
                R"({"op": "pace.dequantize", "precision": "fp32", "promises": ["deterministic"]})",
                kDequantize),
      kernel_of("pace-pack-cpu",
                R"({"op": "pace.quantize", "precision": "fp32", "promises": ["deterministic"],
                    "conventions": {"layout": "packed"},
                    "domain": {"grid": ["symmetric", "affine"], "wide": ["none", "heads"],
                               "fp32_scales": false, "free_range": false}})",
                kQuantize),
      kernel_of("pace-unpack-cpu",
                R"({"op": "pace.dequantize", "precision": "fp32", "promises": ["deterministic"],
                    "conventions": {"layout": "packed"},
                    "domain": {"grid": ["symmetric", "affine"], "wide": ["none", "heads"],
                               "fp32_scales": false, "free_range": false}})",
                kDequantize),
      kernel_of("pace-prefill-cpu",
                R"({"op": "pace.prefill", "precision": "fp32", "conventions": {"layout": "packed"},
                    "promises": ["deterministic", "batch-invariant", "interval-invariant"]})",
                run<PoolKernel, &PoolKernel::run_prefill>),
      kernel_of("pace-decode-cpu",
                R"({"op": "pace.decode", "precision": "fp32", "conventions": {"layout": "packed"},
                    "promises": ["deterministic", "batch-invariant"]})",
                run<PoolKernel, &PoolKernel::run_decode>)};
  return kKernels;
}

}  // namespace assay::pace
