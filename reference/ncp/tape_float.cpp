#include <algorithm>
#include <numbers>

#include "assay/reference/ncp/tape_of.h"

namespace assay::ncp {
namespace {

// A number with fp32's precision, whose inexact results fall on a grid that is moved by a factor.
//
// An element here is often a few roundings from its inputs. In plain float every model would make
// the same ones, and where those are lucky a kernel with another formula would fail.
class Moved {
 public:
  // Of one honest model.
  struct Grid {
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

class Modelled {
 public:
  using Real = Moved;

  Modelled(PrecisionClass level, DType input_type, int model)
      : level_(level),
        rounding_(level, input_type, model),
        order_(PrecisionClass::fp32, input_type, model),
        grid_(std::make_shared<Moved::Grid>(
            Moved::Grid{order_, std::exp2(std::fmod(model * (std::numbers::phi - 1), 1.0))})),
        adds_in_reverse_(model % 2 == 1) {}

  Moved load(double x) const { return {x, grid_.get()}; }
  Array<Moved> operand(Array<Moved> x) const {
    if (level_ != PrecisionClass::fp32) narrow(x, &Rounding::matrix_operand);
    return x;
  }
  void store(Array<Moved>& x) const {
    if (level_ == PrecisionClass::narrow_state) narrow(x, &Rounding::carried_state);
  }
  void narrow_activation(Array<Moved>& x) const { narrow(x, &Rounding::to_input_type); }
  // A kernel may fold a factor into an operand before it rounds that.
  bool scales_operands() const { return adds_in_reverse_; }
  Moved found_apart(Moved x) const { return load(rounding_.difference(static_cast<float>(x), 0)); }
  std::optional<int64_t> first_term(int64_t terms) const { return order_.first_term(terms); }
  // From one end, two large terms may cancel before they can cost a third its last bits.
  bool adds_in_reverse() const { return adds_in_reverse_; }
  Moved exp(Moved x) const { return load(rounding_.exp(static_cast<float>(x))); }
  Moved rsqrt(Moved x) const { return load(rounding_.rsqrt(static_cast<float>(x))); }
  Moved log(Moved x) const {
    // A softmax of one term is exactly 1 in any kernel.
    return load(static_cast<float>(x) == 1 ? 0 : rounding_.log(static_cast<float>(x)));
  }

 private:
  void narrow(Array<Moved>& x, void (Rounding::*round)(std::span<float>) const) const {
    std::vector<float> plain(x.size());
    for (int64_t i = 0; i < x.size(); ++i) plain[i] = static_cast<float>(x[i]);
    (rounding_.*round)(plain);
    for (int64_t i = 0; i < x.size(); ++i) x[i] = load(plain[i]);
  }

  PrecisionClass level_;
  Rounding rounding_;
  Rounding order_;  // A loss has no rounded operands to hide the order of its sum, in any class.
  std::shared_ptr<const Moved::Grid> grid_;
  bool adds_in_reverse_;
};

}  // namespace

std::unique_ptr<Tape> model_tape(PrecisionClass level, DType input_type, int model) {
  return std::make_unique<TapeOf<Modelled>>(Modelled(level, input_type, model));
}

}  // namespace assay::ncp
