// Ordinary notation for the matrices on a tape.
#pragma once

#include "assay/reference/autodiff/tape.h"

namespace assay::autodiff {

// Element by element. An operand of one row or one column is repeated to fit the other.
Var operator+(const Var& a, const Var& b);
Var operator-(const Var& a, const Var& b);
Var operator*(const Var& a, const Var& b);
Var operator*(double factor, const Var& x);
Var operator/(const Var& x, double divisor);
Var operator+(const Var& x, double term);

inline Var linear(const Var& x, const Var& weight) { return x.tape().linear(x, weight); }
inline Var apply(Function function, const Var& x) { return x.tape().apply(function, x); }
inline Var softmax(const Var& x) { return x.tape().softmax(x); }
inline Var stop_gradient(const Var& x) { return x.tape().stop_gradient(x); }
inline Var stack(const Vars& parts) { return parts.front().tape().stack(parts); }
inline Tensor value_of(const Var& x) { return x.tape().value(x); }
Var sum(const Var& x);
Var constant(Tape& tape, double value);

Var with_columns(const Var& x, int64_t columns);
Var transposed(const Var& x);
Var rows_of(const Var& x, Range range);
Var columns_of(const Var& x, Range range);
// kNone gives a row of zeros.
Var take_rows(const Var& x, const Integers& rows);
Var side_by_side(const Vars& parts);
// `earlier` may be unset.
Var appended(const Var& earlier, const Var& later);

}  // namespace assay::autodiff
