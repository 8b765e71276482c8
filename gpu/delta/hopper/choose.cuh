// From a call's type and sizes to template arguments.
#pragma once

#include <type_traits>

#include "assay/gpu/numbers.cuh"
#include "assay/gpu/stream/inputs.h"

namespace assay::gpu::hopper {

template <int Value>
using Constant = std::integral_constant<int, Value>;

// Returns launch(an element, K, a chunk's tokens rounded up), the last two as Constants.
// Without `HasQueries` the tokens do not matter, and are always 16.
template <bool HasQueries, int LargestKeyDim = 256, class Launch>
cudaError_t with_sizes(const DeltaInputs& a, Launch launch) {
  const auto with_queries = [&](auto element, auto key_dim) {
    if constexpr (HasQueries) {
      if (a.updates == 1) return launch(element, key_dim, Constant<64>{});
      if (a.updates < 4) return launch(element, key_dim, Constant<32>{});
    }
    return launch(element, key_dim, Constant<16>{});
  };
  const auto with_keys = [&](auto element) {
    if (a.key_dim == 64) return with_queries(element, Constant<64>{});
    return a.key_dim == 128 ? with_queries(element, Constant<128>{})
                            : with_queries(element, Constant<LargestKeyDim>{});
  };
  return a.type == FloatType::bf16 ? with_keys(Bf16{}) : with_keys(Fp16{});
}

}  // namespace assay::gpu::hopper
