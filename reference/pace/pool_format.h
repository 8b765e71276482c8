#pragma once

#include "assay/reference/pace/scheme.h"

namespace assay::pace {

// A scheme, as the options of pace.prefill and pace.decode and the format that they make.
struct PoolChoice {
  Settings options;
  PoolFormat format;
};

// Throws InputError if a pool cannot hold the scheme, or the heads are not one layer's wide ones.
PoolChoice choose_pool(const Scheme& scheme, int64_t key_heads, int64_t value_heads,
                       const StateShape& shape, const Integers& wide_heads);

}  // namespace assay::pace
