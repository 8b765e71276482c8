// Plain fp32 kernels, written as a plugin's would be. They share neither arithmetic nor layout code
// with the reference.
#pragma once

#include <span>

#include "assay/core/error.h"
#include "assay/core/plugin.h"

namespace assay::pace {

std::span<const assay_kernel> cpu_kernels();

namespace cpu {

// A plugin's `run`. `Steps` is StateKernel or PoolKernel, or a class derived from one.
template <class Steps, auto Step>
assay_status run(void* /*context*/, const assay_call* call) {
  try {
    (Steps(*call).*Step)();
    return ASSAY_OK;
  } catch (const InputError& error) {
    return assay_explain(call, ASSAY_FAILED, error.what());
  }
}

}  // namespace cpu
}  // namespace assay::pace
