// What an operation takes and gives: its tensors and its options.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "assay/properties/engine/axis.h"
#include "assay/properties/engine/case.h"

namespace assay {

enum class Role : uint8_t { input, output, in_out };

// What an input holds, which decides its ordinary values and its hard ones.
enum class Kind : uint8_t {
  given,  // Only the operation itself can make it.
  activation,
  logit,      // Of a softmax along the last axis, so that some may be masked.
  weight,     // A matrix that keeps a row's size.
  gain,       // Near 1.
  state,      // What earlier calls have left.
  positive,   // Such as a variance.
  log_gate,   // At most 0.
  unit_rows,  // Of length 1 along the last axis.
  fraction,   // From 0 to 1.
  index,      // Below `bound`.
  label,      // Below `bound`, or ignored.
  offsets,    // cu_seqlens.
  upstream,   // The gradient of an output.
};

enum class JudgeKind : uint8_t {
  budget,
  exact,
  index,   // Exact, but for the elements at which a model differs from the truth: a near tie.
  code,    // From the least to the greatest of the truth and the models: a rounded number.
  custom,  // The operation has a judge of its own.
};

struct TensorSpec {
  bool is_integral() const { return kind >= Kind::index && kind <= Kind::offsets; }
  bool is_present(const Settings& settings) const;
  DType type_for(DType input_type) const { return dtype.value_or(input_type); }

  std::string name;
  Dims axes{};
  Kind kind = Kind::given;
  Role role = Role::input;
  std::optional<DType> dtype{};  // Nothing: the case's input type, or what its kind has.
  bool has_gradient = true;
  // It is there only with all of the first, and none of the second. A flag that is no option says
  // whether a call has this tensor.
  Settings when{};
  Settings unless{};

  std::string bound{};  // An axis's symbol.
  double scale = 1;     // Of its ordinary values, which are then moved by `centre`.
  double centre = 0;

  bool strided = true;  // False if it is always contiguous.
  bool is_read = true;  // False if no kernel needs its values.

  // For an output.
  bool may_be_fp32 = false;          // A function may return it before it is rounded.
  std::optional<JudgeKind> judge{};  // Nothing: by budgets if the truth is fp64, and else exact.
  std::string gradient_of{};         // The input whose type and shape it has.
};

inline TensorSpec output(std::string name, Dims axes, std::optional<DType> dtype = std::nullopt) {
  return {.name = std::move(name), .axes = std::move(axes), .role = Role::output, .dtype = dtype};
}

// A tensor with no strides to try, such as a list of indices.
inline TensorSpec contiguous(TensorSpec spec) {
  spec.strided = false;
  return spec;
}

struct TensorType {
  DType dtype;
  Shape shape;
};

struct Option {
  // Throws InputError unless `options` has a value that it can take.
  void check(const Settings& options) const;
  // Empty unless its values are words. A plugin gets a word's place in this list.
  std::vector<std::string> words() const;

  std::string name;
  std::vector<Value> choices;  // For drawing, simplest first. Words: all that there are.
  std::optional<Value> fallback{};
  std::optional<double> least = 0;  // Nothing: the reference checks its numbers itself.
  // For one that has a fallback, and must be given all the same where this holds.
  std::function<bool(const Call&)> matters{};
  bool on_request = false;  // As for a Knob. Its first choice is then its fallback.
};

}  // namespace assay
