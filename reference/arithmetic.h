// The one rounding policy, which every reference is written over.
//
// In double or at 50 digits it rounds nothing beyond what the type does. In float or Moved it is an
// honest model: it rounds what the precision class allows a kernel to round, on a moved grid.
#pragma once

#include <cmath>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "assay/reference/moved.h"
#include "assay/reference/precision.h"

namespace assay {

template <class Real>
Real inverse_root(const Real& x) {
  using std::sqrt;
  return 1 / Real(sqrt(x));
}

// `Dense` is any container of Real with data() and size().
template <class Scalar>
class Arithmetic {
 public:
  using Real = Scalar;
  static constexpr bool kIsModel = std::is_same_v<Real, float> || std::is_same_v<Real, Moved>;

  Arithmetic() { static_assert(!kIsModel, "a model needs a precision"); }
  Arithmetic(const Precision& precision, DType input_type, int model)
      : model_(
            std::make_shared<Model>(Model{precision, Rounding(precision.level, input_type, model),
                                          Moved::Grid(input_type, model), model})) {
    static_assert(kIsModel, "the truth has no precision class");
  }

  const Rounding& rounding() const { return model_->rounding; }
  // Half of the models add from the other end, and fold a factor into the other operand.
  bool is_mirrored() const { return kIsModel && model_->index % 2 == 1; }

  Real load(double x) const {
    if constexpr (std::is_same_v<Real, Moved>) {
      return {x, &model_->grid};
    } else {
      return static_cast<Real>(x);
    }
  }

  // --- What a class rounds

  template <class Dense>
  Dense operand(Dense x) const {
    if (allows(PrecisionClass::split)) apply(&Rounding::matrix_operand, x);
    return x;
  }
  // The same, with no copy of a large matrix where nothing is rounded.
  template <class Dense>
  std::conditional_t<kIsModel, Dense, const Dense&> operand_view(const Dense& x) const {
    if constexpr (kIsModel) {
      return operand(x);
    } else {
      return x;  // NOLINT(bugprone-return-const-ref-from-parameter)
    }
  }
  template <class Dense>
  Dense inverse_operand(Dense x) const {
    apply(&Rounding::inverse_operand, x);
    return x;
  }
  // What one step holds for the next: a state, or an intermediate result.
  template <class Dense>
  void store(Dense& x) const {
    if (allows(PrecisionClass::narrow_state)) apply(&Rounding::stored, x);
  }
  // What frameworks hand from one kernel to the next, in any class.
  template <class Dense>
  void to_input_type(Dense& x) const {
    apply(&Rounding::to_input_type, x);
  }
  // The same, if the kernel's declaration lists `what` under `rounds`.
  template <class Dense>
  void round_if_declared(const std::string& what, Dense& x) const {
    if (kIsModel && model_->precision.rounds.contains(what)) to_input_type(x);
  }

  // --- Functions, which hardware only approximates

  Real exp(const Real& x) const {
    using std::exp;
    if constexpr (kIsModel) {
      return load(rounding().exp(static_cast<float>(x)));
    } else {
      return exp(x);
    }
  }
  Real log(const Real& x) const {
    using std::log;
    if constexpr (kIsModel) {
      // A softmax of one term is exactly 1 in any kernel.
      return load(static_cast<float>(x) == 1 ? 0 : rounding().log(static_cast<float>(x)));
    } else {
      return log(x);
    }
  }
  Real rsqrt(const Real& x) const {
    if constexpr (kIsModel) {
      return load(rounding().rsqrt(static_cast<float>(x)));
    } else {
      return inverse_root(x);
    }
  }
  // eˣ as a factor that fades a state.
  Real decay(const Real& x) const {
    if constexpr (kIsModel) {
      return load(rounding().decay(static_cast<float>(x)));
    } else {
      return exp(x);
    }
  }

  // --- Sums

  // Of two sums that a kernel finds in different ways.
  Real difference(const Real& later, const Real& earlier) const {
    if constexpr (kIsModel) {
      return load(rounding().difference(static_cast<float>(later), static_cast<float>(earlier)));
    } else {
      return later - earlier;
    }
  }
  // Where a sum starts if it is to be added strictly one by one. Nothing: in any order.
  std::optional<int64_t> first_term(int64_t terms) const {
    if constexpr (kIsModel) {
      return rounding().first_term(terms);
    } else {
      return std::is_arithmetic_v<Real> ? std::nullopt : std::optional<int64_t>(0);
    }
  }
  // The same for a matrix product, whose rounded operands would hide the order.
  std::optional<int64_t> first_term_of_product(int64_t terms) const {
    return kIsModel && !allows(PrecisionClass::tensor_core) ? first_term(terms) : std::nullopt;
  }

  // What a quantizer gets in place of `x`, whose true value is `exact`.
  std::vector<float> before_quantizing(const std::vector<double>& x,
                                       const std::vector<double>& exact, size_t columns) const {
    if constexpr (kIsModel) {
      return rounding().before_quantizing(x, exact, columns);
    } else {
      return {x.begin(), x.end()};
    }
  }

 private:
  struct Model {
    Precision precision;
    Rounding rounding;
    Moved::Grid grid;
    int index;
  };

  bool allows(PrecisionClass level) const { return kIsModel && model_->precision.level >= level; }

  template <class Dense>
  void apply([[maybe_unused]] void (Rounding::*round)(std::span<float>) const,
             [[maybe_unused]] Dense& x) const {
    if constexpr (std::is_same_v<Real, float>) {
      (rounding().*round)({x.data(), static_cast<size_t>(x.size())});
    } else if constexpr (kIsModel) {
      std::vector<float> plain(x.size());
      for (size_t i = 0; i < plain.size(); ++i) plain[i] = static_cast<float>(x.data()[i]);
      (rounding().*round)(plain);
      for (size_t i = 0; i < plain.size(); ++i) x.data()[i] = load(plain[i]);
    }
  }

  std::shared_ptr<const Model> model_;  // Null for the truth. Each Moved points into it.
};

}  // namespace assay
