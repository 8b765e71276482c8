// The one description of an operation. A table in C++, assay.register and a PyTorch reference all
// fill in the same. From its axes and kinds the engine derives knobs, families, values, validation,
// shrinking and costs. The engine knows no operation by name.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "assay/properties/engine/extras.h"
#include "assay/properties/engine/family.h"
#include "assay/properties/engine/property.h"

namespace assay {

// One honest model: what a correct kernel of this precision could return.
struct HonestModel {
  Precision precision;
  int index;  // Below Operation::models.
};

// Several sequences lie along one axis, and the tensor of Kind::offsets says where.
struct Packing {
  std::string tokens;       // That axis's symbol.
  std::string sequences{};  // That of their number. With one, each sequence is judged alone.
  bool is_required = false;
};

struct Operation {
  // Null if there is none of this name.
  const Axis* axis(const std::string& wanted) const;
  const Axis* axis_of_symbol(const std::string& wanted) const;
  const TensorSpec* tensor(const std::string& wanted) const;
  const Option* option(const std::string& wanted) const;
  const Knob* knob(const std::string& wanted) const;
  const Family* family(const std::string& wanted) const;
  // As a plugin gets it.
  double option_number(const Settings& given, const std::string& wanted) const;

  // --- From knobs. These throw InputError for knobs that make no case.

  Calls generate(const Recipe& recipe) const;
  // The knobs, with the traits that follow from them.
  Settings with_traits(const Settings& chosen) const;
  // Roughly what the tensors of such a case take.
  double bytes(const Settings& chosen) const;
  // Roughly what its truth and its first models take on one core. It is a formula, not a
  // measurement, so that a seed gives the same cases on every machine.
  double seconds_to_judge(const Settings& chosen) const;
  // What any kernel must move and compute for it.
  Cost least_cost(const Settings& chosen) const;

  // --- From calls. These throw InputError for a call that is malformed.

  // The knobs and traits that a call shows.
  Settings describe(const Call& call) const;
  // "1 sequence of 65 tokens, 1 head"
  std::string phrase(const Calls& calls) const;
  // Converts the inputs to the nearest types that a kernel can get.
  void to_kernel_types(Call& call) const;
  void check_conventions(const Settings& conventions) const;
  // The same problem, for a kernel with other conventions.
  Call adapt(const Call& call, const Settings& conventions) const;
  // In-out tensors are not among them: they keep the type that they came with.
  TensorTypes outputs(const Call& call) const;

  Results reference(const Calls& calls) const { return forms(*this, calls, std::nullopt); }
  Results model(const Calls& calls, const Precision& precision, int index) const {
    return forms(*this, calls, HonestModel{precision, index});
  }
  JudgeKind judge_kind(const std::string& result, const Tensor& truth) const;
  std::vector<Block> blocks(const Call& call, const std::string& result, const Shape& shape) const;
  // An element in the operation's own words: "token 64 of sequence 0, head 1".
  std::string locate(const Call& call, const std::string& result, const Shape& shape,
                     int64_t index) const;

  // --- The description

  std::string name;
  std::string summary;
  std::vector<Axis> axes{};
  std::vector<TensorSpec> tensors{};
  std::vector<Option> options{};
  std::optional<Packing> packing{};
  std::vector<Value> dtypes = as_words({"fp32", "bf16", "fp16"});

  // With no model, the truth. Models may use any form that is equivalent to the reference.
  std::function<Results(const Operation&, const Calls&, const std::optional<HonestModel>&)> forms{};
  int models = 16;
  bool has_slow_models =
      false;  // They are then not spent on a truer figure for a case that passes.
  // An ordinary kernel does its products on tensor cores, which decides the default class.
  bool uses_tensor_cores = false;
  // What a declaration may list under `rounds`, and each in words.
  std::map<std::string, std::string> roundings{};
  // Each call is judged from what the kernel itself left in the in-out tensors, because one
  // rounding that may fall either way sends two correct kernels apart.
  bool judged_stepwise = false;
  // A Python function that does not name the upstream gradient is the forward pass, for autograd.
  bool takes_forward_functions = false;

  std::vector<Dims> products{};       // The multiply-adds that no kernel can avoid.
  std::vector<Dims> intermediates{};  // What the reference computes, and no tensor holds.
  double seconds_per_case = 0.12;     // A drawn case that would take longer gets fewer rows.
  Settings small_case{};              // Short, with no axis of 1 and every optional tensor.
  Settings example{};                 // The sizes at which the kernel is known to run, if any.
  std::vector<std::string> notes{};   // For each report.

  // complete() adds the engine's to these. One of its own replaces the engine's of the same name.
  std::vector<Knob> knobs{};
  std::vector<std::string> traits{};  // What follows from the knobs. A domain may restrict it too.
  std::vector<Family> families{};
  std::vector<Property> properties{};
  std::map<std::string, std::vector<std::string>> words{};  // The options whose values are words.

  std::vector<Settings> variants{};  // What a kernel that compiles slowly is tried on, best first.
  std::vector<Preset> presets{};
  std::vector<Workload> workloads{};
  std::vector<Probe> probes{};
  Aliases aliases{};
  Extras own{};
};

// A description with all that follows from it. Nothing else may be handed to the engine.
Operation complete(Operation description);

// The description of its gradients, but for the forms. `forward` must not be complete yet.
Operation backward_of(const Operation& forward);

// Forms for an operation whose calls do not depend on each other.
inline auto call_by_call(
    std::function<TensorMap(const Operation&, const Call&, const std::optional<HonestModel>&)>
        one) {
  return [solve = std::move(one)](const Operation& operation, const Calls& calls,
                                  const std::optional<HonestModel>& model) {
    Results results;
    for (const Call& call : calls) results.push_back(solve(operation, call, model));
    return results;
  };
}

}  // namespace assay
