#pragma once

#include "assay/core/settings.h"
#include "assay/core/tensor.h"

namespace assay::delta {

// The sizes and types that a recipe's knobs stand for.
struct PrefillSizes {
  explicit PrefillSizes(const Settings& knobs);

  int64_t sequences() const { return std::ssize(boundaries) - 1; }
  int64_t length(int64_t sequence) const { return boundaries[sequence + 1] - boundaries[sequence]; }
  int64_t tokens() const { return boundaries.back(); }
  int64_t value_heads() const { return key_heads * group; }

  DType dtype;
  int64_t key_dim;
  int64_t value_dim;
  int64_t key_heads;
  int64_t group;
  int64_t updates;
  Integers boundaries;
};

// Each sequence's length.
Integers differences(const Integers& boundaries);

}  // namespace assay::delta
