// This file alone is compiled with fused multiply-adds.
#include "assay/reference/small_product.h"

#include <array>
#include <cstring>

namespace assay {
namespace {

#ifdef __FMA__
using Usual [[gnu::vector_size(32)]] = double;
using Wide [[gnu::vector_size(64)]] = double;
#else
using Usual [[gnu::vector_size(16)]] = double;
#endif

// These are always inlined, so that each entry point compiles them for its own instructions.
template <class Vector, int Rows, int Vectors>
[[gnu::always_inline]] inline void add_tile(const SmallProduct& p, int64_t row, int64_t column) {
  constexpr int64_t kLanes = sizeof(Vector) / 8;
  const int64_t columns = p.columns;
  double* const c = p.c + row * columns + column;
  std::array<std::array<Vector, Vectors>, Rows> sums{};
  for (int64_t k = 0; k < p.terms; ++k) {
    std::array<Vector, Vectors> b{};
#pragma GCC unroll 4
    for (int j = 0; j < Vectors; ++j)
      std::memcpy(&b[j], p.b + k * columns + column + j * kLanes, sizeof(Vector));
#pragma GCC unroll 16
    for (int place = 0; place < Rows * Vectors; ++place) {
      const int i = place / Vectors;
      sums[i][place % Vectors] += p.a[(row + i) * p.terms + k] * b[place % Vectors];
    }
  }
#pragma GCC unroll 16
  for (int place = 0; place < Rows * Vectors; ++place) {
    double* const to = c + place / Vectors * columns + place % Vectors * kLanes;
    Vector total;
    std::memcpy(&total, to, sizeof total);
    total += sums[place / Vectors][place % Vectors];
    std::memcpy(to, &total, sizeof total);
  }
}

// From `column` on, as far as whole tiles go. Returns the first that is left.
template <class Vector, int Vectors>
[[gnu::always_inline]] inline int64_t add_columns(const SmallProduct& p, int64_t column) {
  constexpr int64_t kWidth = Vectors * sizeof(Vector) / 8;
  for (; column + kWidth <= p.columns; column += kWidth) {
    int64_t row = 0;
    for (; row + 4 <= p.rows; row += 4) add_tile<Vector, 4, Vectors>(p, row, column);
    for (; row < p.rows; ++row) add_tile<Vector, 1, Vectors>(p, row, column);
  }
  return column;
}

#ifdef __FMA__
[[gnu::target("avx512f")]] int64_t add_with_avx512(const SmallProduct& p) {
  return add_columns<Wide, 2>(p, add_columns<Wide, 4>(p, 0));
}
#endif

}  // namespace

void add_small_product(const SmallProduct& product, [[maybe_unused]] bool may_use_avx512) {
  int64_t column = 0;
#ifdef __FMA__
  if (may_use_avx512 && __builtin_cpu_supports("avx512f")) column = add_with_avx512(product);
#endif
  column = add_columns<Usual, 3>(product, column);
  column = add_columns<Usual, 2>(product, column);
  column = add_columns<Usual, 1>(product, column);
  add_columns<double, 1>(product, column);
}

}  // namespace assay
