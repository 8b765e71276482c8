#include "assay/reference/autodiff/algebra.h"

namespace assay::autodiff {
namespace {

Var fitted(const Var& x, const Var& other) {
  const int64_t rows = x.rows() == 1 ? other.rows() : x.rows();
  const int64_t columns = x.columns() == 1 ? other.columns() : x.columns();
  if (rows == x.rows() && columns == x.columns()) return x;
  const int64_t down = x.rows() == 1 ? 0 : x.columns();
  const int64_t across = x.columns() == 1 ? 0 : 1;
  return x.tape().gather(x, rows, columns,
                         [&](int64_t i, int64_t j) { return i * down + j * across; });
}

}  // namespace

Var operator+(const Var& a, const Var& b) { return a.tape().add(fitted(a, b), fitted(b, a)); }
Var operator-(const Var& a, const Var& b) { return a + -1.0 * b; }
Var operator*(const Var& a, const Var& b) { return a.tape().multiply(fitted(a, b), fitted(b, a)); }
Var operator*(double factor, const Var& x) { return x.tape().scale(x, factor, 1); }
Var operator/(const Var& x, double divisor) { return x.tape().scale(x, 1, divisor); }

Var operator+(const Var& x, double term) { return x + constant(x.tape(), term); }

Var constant(Tape& tape, double value) {
  return tape.input(Tensor(DType::fp64, {}, {value}), false);
}

Var sum(const Var& x) {
  return x.tape().row_sums(x.tape().gather(x, 1, x.size(), [](int64_t, int64_t j) { return j; }));
}

Var with_columns(const Var& x, int64_t columns) {
  if (columns == x.columns()) return x;
  return x.tape().gather(x, x.size() / columns, columns,
                         [&](int64_t i, int64_t j) { return i * columns + j; });
}

Var transposed(const Var& x) {
  return x.tape().gather(x, x.columns(), x.rows(),
                         [&](int64_t i, int64_t j) { return j * x.columns() + i; });
}

Var rows_of(const Var& x, Range range) {
  return x.tape().gather(x, range.end - range.begin, x.columns(),
                         [&](int64_t i, int64_t j) { return (range.begin + i) * x.columns() + j; });
}

Var columns_of(const Var& x, Range range) {
  return x.tape().gather(x, x.rows(), range.end - range.begin,
                         [&](int64_t i, int64_t j) { return i * x.columns() + range.begin + j; });
}

Var take_rows(const Var& x, const Integers& rows) {
  return x.tape().gather(x, std::ssize(rows), x.columns(), [&](int64_t i, int64_t j) {
    return rows[i] == kNone ? kNone : rows[i] * x.columns() + j;
  });
}

Var side_by_side(const Vars& parts) {
  Vars turned;
  for (const Var& part : parts) turned.push_back(transposed(part));
  return transposed(stack(turned));
}

Var appended(const Var& earlier, const Var& later) {
  return earlier ? stack({earlier, later}) : later;
}

}  // namespace assay::autodiff
