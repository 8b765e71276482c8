// Reverse-mode differentiation: a few primitives, each with its analytic derivative.
//
// A tape hides its scalar type, so an operation or the whole model is written and compiled once,
// and runs in fp64, at 50 digits or as an honest model according to the tape of its inputs.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "assay/core/settings.h"
#include "assay/core/tensor.h"
#include "assay/reference/precision.h"

namespace assay::autodiff {

class Tape;

struct Node {
  Tape* tape = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  bool wants_gradient = false;
};

// A matrix that never changes. It must not outlive its tape.
struct Var {
  explicit operator bool() const { return node != nullptr; }
  Tape& tape() const { return *node->tape; }
  int64_t rows() const { return node->rows; }
  int64_t columns() const { return node->columns; }
  int64_t size() const { return rows() * columns(); }

  std::shared_ptr<Node> node{};
};
using Vars = std::vector<Var>;

enum class Function : uint8_t { gelu, silu, tanh, sqrt, reciprocal };

// The rows [begin, end).
struct Range {
  int64_t begin = 0;
  int64_t end = 0;
};
using Ranges = std::vector<Range>;

// As an index or a label: there is none.
inline constexpr int64_t kNone = -1;
// The flat index that an element is taken from, or kNone for a zero.
using Source = std::function<int64_t(int64_t row, int64_t column)>;

class Tape {
 public:
  Tape() = default;
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;
  virtual ~Tape() = default;

  // The tensor's last axis gives the columns.
  virtual Var input(const Tensor& tensor, bool wants_gradient) = 0;
  // These two are fp64, [rows, columns].
  virtual Tensor value(const Var& x) const = 0;
  virtual Tensor gradient(const Var& x) const = 0;
  // Finds the gradients of Σ upstream ⊙ output, and forgets what was recorded.
  virtual void backward(const Var& output, const Tensor& upstream) = 0;
  virtual Var stop_gradient(const Var& x) = 0;
  // x itself, where frameworks hand it from one kernel to the next. In any class, an honest model
  // rounds it and its gradient to the input type.
  virtual Var activation(const Var& x) = 0;

  virtual Var gather(const Var& x, int64_t rows, int64_t columns, const Source& source) = 0;
  // One below the other.
  virtual Var stack(const Vars& parts) = 0;
  // Element by element, of equal shapes.
  virtual Var add(const Var& a, const Var& b) = 0;
  // One by one, from either end. There is at least one term.
  virtual Var add_all(Vars terms) = 0;
  virtual Var multiply(const Var& a, const Var& b) = 0;
  virtual Var scale(const Var& x, double factor, double divisor) = 0;
  virtual Var apply(Function function, const Var& x) = 0;
  virtual Var row_sums(const Var& x) = 0;
  // x·weightᵀ
  virtual Var linear(const Var& x, const Var& weight) = 0;

  // Each row over its root mean square, after its mean is taken off if `centred`.
  virtual Var normalize(const Var& x, bool centred, double epsilon) = 0;
  virtual Var softmax(const Var& x) = 0;
  // Each row's −log softmax at its label, or 0 for kNone.
  virtual Var surprisal(const Var& logits, const Integers& labels) = 0;
  // RoPE. It pairs channel i of each head with i + half.
  virtual Var rotate(const Var& x, const Integers& positions, int64_t heads, double base) = 0;
  // Query i sees the keys visible[i], of which there is at least one.
  virtual Var attend(const Var& queries, const Var& keys, const Var& values, int64_t heads,
                     const Ranges& visible) = 0;
  // For each point, the first of the nearest codewords.
  virtual Integers nearest(const Var& points, const Var& codewords) const = 0;
};

std::unique_ptr<Tape> fp64_tape();
std::unique_ptr<Tape> precise_tape();
// Honest model number `model`, in fp32. Each primitive is a step, whose result and gradient the
// class `narrow-state` rounds, as a framework does that keeps them in bf16.
std::unique_ptr<Tape> model_tape(PrecisionClass level, DType input_type, int model);
inline constexpr int kHonestModels = 16;

// The gradient of a scalar, by central differences at 50 digits. Whatever passes through
// stop_gradient keeps the value that it has at `input`.
Tensor certified_gradient(const Tensor& input, const std::function<Var(const Var&)>& loss);

}  // namespace assay::autodiff
