// What a kernel may round, and how one honest model of it does so.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "assay/core/dtype.h"

namespace assay {

// Strictest first. Each may round what the one before may, and more.
enum class PrecisionClass : uint8_t {
  fp32,          // Its outputs only.
  split,         // Matrix operands, to a sum of two 16-bit numbers.
  tensor_core,   // Matrix operands, to the input type; to tf32 if that is fp32.
  narrow_state,  // Whatever one step holds for the next, to the input type.
};

inline constexpr PrecisionClass kLoosestClass = PrecisionClass::narrow_state;
inline PrecisionClass looser_than(PrecisionClass level) {
  return static_cast<PrecisionClass>(static_cast<int>(level) + 1);
}

std::string_view name_of(PrecisionClass precision_class);
PrecisionClass parse_precision_class(std::string_view name);

struct Precision {
  bool operator==(const Precision&) const = default;

  PrecisionClass level = PrecisionClass::fp32;
  int64_t chunk_rows = 64;
  std::set<std::string> rounds{};  // What else goes to the input type. The operation names these.
};

// The factor, from 1 to 2, by which an honest model's grid is moved.
double grid_factor(int model);

// The roundings of honest model number `model`.
//
// Models round to nearest on grids moved by different factors. Noise would not do: in hardware
// equal values get equal errors, which add up on repeated inputs, and exact values get none.
class Rounding {
 public:
  Rounding(PrecisionClass level, DType input_type, int model);

  void to_input_type(std::span<float> values) const;
  void matrix_operand(std::span<float> values) const;
  // Inside a triangular inverse, where no sound kernel goes below fp16's 11 bits.
  void inverse_operand(std::span<float> values) const;
  // Of a product that a library computes, which adds in the same order for every model.
  void library_operand(std::span<float> values) const;
  void stored(std::span<float> values) const;
  // `x` moved by twice its error in each column: outwards in even models, and inwards in odd ones.
  // So any code that a kernel may round the other way is rounded so in some model. One entry can be
  // near a tie twice, so each `occasion` moves the entries differently.
  std::vector<float> before_quantizing(std::span<const double> x, std::span<const double> exact,
                                       size_t columns, int64_t occasion = 0) const;

  // These two keep one promise: an error below fp32's roundoff of the values that it was computed
  // from is never a failure, however small the truth is.
  //
  // What a + b is off by where they cancel. A kernel that rounds them apart, or fuses one into the
  // sum, leaves this much even where they are equal.
  double cancellation_error(double a, double b) const;
  // The same for each of the sums a[i] + b[i].
  void add_cancellation_errors(const float* a, const float* b, std::span<float> sums) const;
  // eˣ as a factor that fades a state. It stops at half a roundoff, so that some of the state
  // stays.
  float decay(float x) const;

  // Two units in the last place high or low, as the hardware's approximations may be.
  float exp(float x) const;
  float rsqrt(float x) const;
  // Near 1, the hardware bounds only its absolute error.
  float log(float x) const;
  // Of two running sums that were rounded apart, as in a parallel scan, each by as much as it can
  // be. One such rounding may decide an output's error, so chance is not left to show it.
  float difference(float later, float earlier) const;
  // Where a sum of so many terms starts, if it adds them strictly one by one. Libraries
  // add in several lanes, which is more exact, and would give every model the same error.
  std::optional<int64_t> first_term(int64_t terms) const;
  // The error, high or low, of so many rounded terms that are added one by one, and whose squares
  // add up to `squares`. It is two standard deviations, as is the largest of 16 models' errors.
  double sum_error(int64_t terms, double squares) const;

 private:
  PrecisionClass level_;
  DType input_type_;
  int model_;
  float grid_;
  float bias_;
};

}  // namespace assay
