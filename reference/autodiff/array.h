// What a tape computes with: a plain matrix over any scalar type.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <vector>

#include "assay/reference/arithmetic.h"

namespace assay::autodiff {

template <class Real>
struct Array {
  Array() = default;
  Array(int64_t row_count, int64_t column_count)
      : rows(row_count), columns(column_count), values(row_count * column_count) {}

  int64_t size() const { return rows * columns; }
  Real* data() { return values.data(); }
  Real& operator[](int64_t index) { return values[index]; }
  const Real& operator[](int64_t index) const { return values[index]; }
  Real& operator()(int64_t row, int64_t column) { return values[row * columns + column]; }
  const Real& operator()(int64_t row, int64_t column) const {
    return values[row * columns + column];
  }

  int64_t rows = 0;
  int64_t columns = 0;
  std::vector<Real> values;
};

template <class Real, class Element>
Array<Real> tabulate(int64_t rows, int64_t columns, const Element& element) {
  Array<Real> result(rows, columns);
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) result(i, j) = element(i, j);
  }
  return result;
}

template <class Real>
Array<Real> transpose(const Array<Real>& x) {
  return tabulate<Real>(x.columns, x.rows, [&](int64_t i, int64_t j) { return x(j, i); });
}

// In several lanes, or strictly one by one from where the arithmetic says.
template <class Real, class Term>
Real sum_of(const Arithmetic<Real>& math, int64_t terms, Term term) {
  Real total = 0;
  if (const std::optional<int64_t> first = math.first_term(terms)) {
    for (int64_t i = *first; i < terms; ++i) total += term(i);
    for (int64_t i = 0; i < *first; ++i) total += term(i);
    return total;
  }
  constexpr int64_t kLanes = 4;
  std::array<Real, kLanes> lanes{};
  const int64_t whole = terms - terms % kLanes;
  for (int64_t i = 0; i < whole; i += kLanes) {
    for (int64_t lane = 0; lane < kLanes; ++lane) lanes[lane] += term(i + lane);
  }
  for (int64_t i = whole; i < terms; ++i) total += term(i);
  for (int64_t lane = 0; lane < std::min(whole, kLanes); ++lane) total += lanes[lane];
  return total;
}

// a·bᵀ
template <class Real>
Array<Real> times_transposed(const Arithmetic<Real>& math, const Array<Real>& a,
                             const Array<Real>& b) {
  const Array<Real> left = math.operand(a);
  const Array<Real> right = math.operand(b);
  return tabulate<Real>(a.rows, b.rows, [&](int64_t i, int64_t j) {
    return sum_of(math, a.columns, [&](int64_t c) { return left(i, c) * right(j, c); });
  });
}

}  // namespace assay::autodiff
