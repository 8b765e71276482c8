// Products of fp64 matrices that fit in the cache. Eigen first packs both operands, which on a
// chunk's few rows takes a fifth of the time, and it cannot choose wider vectors when it runs.
#pragma once

#include <cstdint>

namespace assay {

inline constexpr int64_t kLargestSmallOperand = 1 << 16;  // Elements of b.

// c += a·b, all row-major and contiguous.
struct SmallProduct {
  const double* a;  // rows × terms
  const double* b;  // terms × columns
  double* c;
  int64_t rows;
  int64_t terms;
  int64_t columns;
};

// Each element adds its terms in their order, so the result does not depend on `may_use_avx512`.
void add_small_product(const SmallProduct& product, bool may_use_avx512 = true);

}  // namespace assay
