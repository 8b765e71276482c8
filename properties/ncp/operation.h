// One of NCP's operations as a row of a table. Its contract, and that of its backward pass, follow.
#pragma once

#include "assay/properties/engine/contract.h"
#include "assay/properties/ncp/norm_conventions.h"
#include "assay/reference/ncp/network.h"

namespace assay::ncp {

// What an input holds, which decides how it is drawn and checked.
enum class Kind : uint8_t {
  rows,      // Activations, which the families distort.
  logits,    // Likewise.
  matrix,    // A weight that keeps a row's size.
  gain,      // Near 1.
  state,     // An optimizer's, in fp32 and updated in place.
  squares,   // The same, and not negative.
  labels,    // Below V, or ignored.
  index,     // Below N.
  upstream,  // The gradient of the output.
};

// Each letter of `axes` is an extent that the operation's tensors share. size_name() has them.
struct Input {
  std::string name;
  std::string axes;
  Kind kind = Kind::rows;
  bool has_gradient = true;
};

struct Output {
  std::string name;
  std::string axes;
  std::optional<DType> dtype{};  // By default that of the first input.
};

struct Option {
  std::string name;
  std::vector<Value> choices;  // For drawing, simplest first. Words: all that there are.
  std::optional<Value> fallback{};
  double least = 0;
  // For one that has a fallback, and must be given all the same where this holds.
  std::function<bool(const Call&)> matters{};
};

// Whether the operation takes cu_seqlens.
enum class Packing : uint8_t { none, optional, required };

// A call that has been checked.
struct Problem {
  int64_t operator[](char axis) const { return sizes.at(axis); }
  Shape shape_of(const std::string& axes) const;
  double count(const std::string& axes) const;  // Of elements. It cannot overflow.

  Call call;  // With every option.
  std::map<char, int64_t> sizes{};
  Documents documents{{}};  // In tokens. One, without cu_seqlens.
  NormConventions norm{};
};

// The problem's floating-point inputs on a tape, as matrices of their last axis.
struct Arguments {
  const Var& operator[](const std::string& name) const { return vars.at(name); }
  // The weight of a norm, as the factor that the conventions make of it.
  Var gain(const std::string& name) const;
  double epsilon() const { return problem.norm.epsilon; }
  Integers integers(const std::string& name) const;

  const Problem& problem;
  const Settings& options;
  NamedVars vars;
};

struct Operation {
  std::string name;
  std::string summary;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  std::vector<Option> options{};
  Packing packing = Packing::none;
  std::vector<std::string> families{};  // Beside those that every operation has.
  JudgeKind judge = JudgeKind::budget;
  // The output, or else the new values of the inputs that are updated, in their order.
  std::function<Vars(const Arguments&)> compute{};
  // Products of these axes give the multiply-adds that no kernel can avoid.
  std::vector<std::string> products{};
  bool is_linear = false;  // Its backward pass then reads none of its inputs.
  bool is_backward = false;
  // The weight of its norm, which is empty for a norm without one. Nothing: it has no norm.
  std::optional<std::string> norm_gain{};
};

// Each forward operation is followed by its backward one, if it has any.
const std::vector<Operation>& operations();

// The knob for an axis: "width" for d.
const char* size_name(char axis);
inline bool is_updated(Kind kind) { return kind == Kind::state || kind == Kind::squares; }
inline bool is_integral(Kind kind) { return kind == Kind::labels || kind == Kind::index; }
// The type in which a kernel gets this input, unless that is the input type.
std::optional<DType> fixed_type(const Input& input);

// These three throw InputError.
NormConventions conventions_of(const Operation& operation, const Settings& conventions);
Problem parse(const Operation& operation, const Call& call);
void check_option(const Option& option, const Settings& options);
// The type that a kernel computes in: that of the first input that is not an optimizer's state.
DType input_type(const Operation& operation, const Call& call);
// The outputs and the updated inputs, in fp64.
TensorMap solve(const Operation& operation, const Problem& problem, Tape& tape);

}  // namespace assay::ncp
