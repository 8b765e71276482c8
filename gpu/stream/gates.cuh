// An update's β and a token's log gate, from raw gates if there are any.
#pragma once

#include "assay/gpu/numbers.cuh"
#include "assay/gpu/stream/sequence.cuh"

namespace assay::gpu {

__device__ inline float beta_of(const DeltaInputs& a, const RawGates& raw, int64_t row, int head) {
  const float stored = load_float(a.beta.data, a.beta_type, offset(a.beta, row, head));
  return raw.a.data == nullptr || raw.keeps_beta ? stored : raw.largest_beta / (1 + expf(-stored));
}

__device__ inline float log_gate_of(const DeltaInputs& a, const RawGates& raw, int64_t token,
                                    int head) {
  if (raw.a.data == nullptr) return a.g.data != nullptr ? a.g.data[offset(a.g, token, head)] : 0;
  const float x = load_float(raw.a.data, raw.a_type, offset(raw.a, token, head)) +
                  load_float(raw.dt_bias, raw.dt_bias_type, head);
  return -expf(raw.a_log[head]) * (fmaxf(x, 0) + log1pf(expf(-fabsf(x))));
}

}  // namespace assay::gpu
