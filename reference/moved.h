#pragma once

#include <cmath>

#include "assay/reference/precision.h"

namespace assay {

// A number with fp32's precision, whose inexact results fall on a grid that is moved by a factor.
//
// An element here is often a few roundings from its inputs. In plain float every model would make
// the same ones, and where those are lucky a kernel with another formula would fail.
class Moved {
 public:
  // Of one honest model.
  struct Grid {
    // A sum that is no product has no rounded operands to hide its errors, in any class.
    Grid(DType input_type, int model)
        : rounding(PrecisionClass::fp32, input_type, model), factor(grid_factor(model)) {}

    Rounding rounding;
    double factor;
    double inverse = 1 / factor;
  };

  Moved() = default;
  Moved(double value, const Grid* grid = nullptr)
      : value_(static_cast<float>(value)), grid_(grid) {}
  explicit operator double() const { return value_; }
  explicit operator float() const { return static_cast<float>(value_); }

  // On this number's grid. A constant has none of its own, and takes that of the other operand.
  Moved rounded(double exact, const Moved& other = 0.0) const {
    Moved result(exact, grid_ != nullptr ? grid_ : other.grid_);
    if (result.value_ != exact && result.grid_ != nullptr) {
      result.value_ = static_cast<float>(exact * result.grid_->factor) * result.grid_->inverse;
    }
    return result;
  }

  friend Moved operator+(Moved a, Moved b) { return a.plus(b.value_, b); }
  friend Moved operator-(Moved a, Moved b) { return a.plus(-b.value_, b); }
  friend Moved operator*(Moved a, Moved b) { return a.rounded(a.value_ * b.value_, b); }
  friend Moved operator/(Moved a, Moved b) { return a.rounded(a.value_ / b.value_, b); }
  friend bool operator<(Moved a, Moved b) { return a.value_ < b.value_; }
  Moved operator-() const { return rounded(-value_); }
  Moved& operator+=(Moved other) { return *this = *this + other; }
  Moved& operator-=(Moved other) { return *this = *this - other; }
  Moved& operator*=(Moved other) { return *this = *this * other; }

  friend Moved sqrt(Moved x) { return x.rounded(std::sqrt(x.value_)); }
  friend Moved erf(Moved x) { return x.rounded(std::erf(x.value_)); }
  friend Moved tanh(Moved x) { return x.rounded(std::tanh(x.value_)); }
  friend Moved sin(Moved x) { return x.rounded(std::sin(x.value_)); }
  friend Moved cos(Moved x) { return x.rounded(std::cos(x.value_)); }
  friend Moved acos(Moved x) { return x.rounded(std::acos(x.value_)); }

 private:
  Moved plus(double term, const Moved& other) const {
    Moved sum = rounded(value_ + term, other);
    if (sum.grid_ != nullptr && value_ * term < 0)
      sum.value_ += sum.grid_->rounding.cancellation_error(value_, term);
    return sum;
  }

  double value_ = 0;
  const Grid* grid_ = nullptr;
};

}  // namespace assay
