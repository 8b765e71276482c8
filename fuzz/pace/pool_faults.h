#pragma once

#include "assay/cpu/pace/pool_kernel.h"
#include "assay/fuzz/pace/planted.h"

namespace assay::pace::planted {

template <class Steps>
constexpr Run kPrefill = cpu::run<Steps, &cpu::PoolKernel::run_prefill>;
template <class Steps>
constexpr Run kDecode = cpu::run<Steps, &cpu::PoolKernel::run_decode>;

// The faults that both operations can have, as each has them.
std::vector<Fault> shared_prefill_faults();
std::vector<Fault> shared_decode_faults();

// Correct: it adds the terms of every sum from the last to the first.
struct Backwards : cpu::PoolKernel {
  using PoolKernel::PoolKernel;
  float dot(const cpu::Floats& a, const cpu::Floats& b) const override;
  cpu::Floats product(const cpu::Floats& state, const cpu::Floats& x) const override;
};

}  // namespace assay::pace::planted
