// What the engine needs to know about an operation. The engine knows none by name.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "assay/properties/engine/axis.h"
#include "assay/properties/engine/case.h"
#include "assay/properties/engine/domain.h"
#include "assay/properties/engine/property.h"
#include "assay/reference/precision.h"

namespace assay {

enum class Role : uint8_t { input, output, in_out };

struct TensorSpec {
  std::string name;
  Role role = Role::input;
  bool strided = true;       // False if it is always contiguous.
  bool may_be_fp32 = false;  // For an output: a function may return it before it is rounded.
};

struct TensorType {
  DType dtype;
  Shape shape;
};

// What a new value of a knob costs a kernel that is compiled on its first call.
enum class KnobCost : uint8_t {
  free,
  recompiles,  // Seconds.
  variant,     // Minutes: it tunes itself again.
};

// One dimension of the space of cases. A kernel's domain restricts knobs by name.
struct Knob {
  std::string name;
  std::vector<Value> choices;  // Simplest first, for shrinking.
  std::vector<Value> usual{};  // Drawn from when a family leaves the knob open. Empty: `choices`.
  KnobCost cost = KnobCost::free;
};

// How long a word a kernel follows without a mistake.
struct Horizon {
  int64_t longest_word = 0;  // That was tried.
  int64_t first_wrong = 0;   // The length at which it first went wrong, or 0.
};

// Runs one call on the kernel, in the operation's own conventions.
using RunCall = std::function<TensorMap(const Call&)>;

// A kind of input that exposes a kind of fault.
struct Family {
  using Sweep = std::pair<std::string, std::vector<Value>>;

  std::string name;
  std::string summary;
  int cases = 4;  // In a default check.
  Settings needs{};
  Settings prefers{};  // Where the kernel's domain allows.
  // Successive cases step through these values, the first knob's fastest.
  std::vector<Sweep> sweeps{};
  // These step with every case, beside the sweeps, and are passed over outside the domain.
  std::vector<Sweep> follows{};
  // Sets the knobs that follow from others.
  std::function<void(Settings& knobs)> finish{};
  bool has_properties = true;  // False where they would take too many calls or too much memory.
  // For a family whose answers can be looked up: tries one word of about so many tokens.
  std::function<Horizon(const Recipe&, int64_t tokens, const RunCall&)> follow{};
  // The engine makes a family for each axis, whose cases step through its sizes.
  const Axis* stretches = nullptr;
};

enum class JudgeKind : uint8_t { budget, exact, custom };

// A matrix within an output, say one head's. It is judged alone, along its rows and its columns.
struct Block {
  int64_t first;  // A flat index.
  int64_t rows;
  int64_t row_stride;
  int64_t columns;
};

// A kernel's declaration by the name of a library whose kernels are like that.
struct Preset {
  std::string name;
  std::string summary;
  std::string declaration;
};

// A large case, for timing.
struct Workload {
  std::string name;
  std::string summary;
  std::string family;
  Settings knobs;
  // Changes to the knobs that leave the work the same. A kernel gets the first in its domain.
  std::vector<Settings> equivalents{Settings{}};
  bool by_default = true;
};

// A small case that tells some conventions apart. Probes run in order, and each keeps what the
// earlier ones found.
struct Probe {
  std::string family;
  Settings knobs;                 // Where the kernel's domain allows.
  std::vector<Settings> choices;  // Each sets the same conventions. The defaults come first.
};

// A problem that a failing kernel may have solved in place of the one that it was given.
struct Rival {
  std::string summary;  // "it ignores l2norm"
  std::string flag;     // That would declare it. Empty for a plain mistake.
  Calls calls;          // With outputs of the same shapes.
};

// How people save an operation's inputs. Every function may throw InputError, or be empty.
struct Dialect {
  // From the lower-case name of a tensor or an option elsewhere, to the operation's own.
  std::map<std::string, std::string> names{};
  // Names that mean different things in different libraries, with what to do instead.
  std::map<std::string, std::string> ambiguous{};
  std::function<void(Call&)> fold_batch{};
  // Converts the inputs to the nearest types that a kernel can get.
  std::function<void(Call&)> to_kernel_types{};
  // Refuses knobs that the contract could not even size up safely.
  std::function<void(const Settings& knobs)> check_knobs{};
};

// What a contract finds wrong with a kernel's results.
struct Complaint {
  std::string tensor;
  std::string summary;
  std::string where{};
};

struct Cost {
  double bytes = 0;
  double flops = 0;
};

class Contract {
 public:
  // The part that is plain data.
  struct Outline {
    std::string name;
    std::string summary;
    std::vector<TensorSpec> tensors;
    std::vector<Knob> knobs;
    std::vector<std::string>
        traits{};  // What follows from the knobs. A domain may restrict it too.
    std::vector<Family> families;
    std::vector<Property> properties{};
    std::vector<Settings>
        variants{};  // What a kernel that compiles slowly is tried on, best first.
    std::vector<Preset> presets{};
    std::vector<Workload> workloads{};
    std::vector<Probe> probes{};
    Dialect dialect{};
    int models = 1;
    // Options that are words. A plugin gets a word's place in its list.
    std::map<std::string, std::vector<std::string>> words{};
    // Each call is judged from what the kernel itself left in the in-out tensors, because one
    // rounding that may fall either way sends two correct kernels apart.
    bool judged_stepwise = false;
    // An ordinary kernel does its products on tensor cores, which decides the default class.
    bool uses_tensor_cores = false;
    std::vector<Axis> axes{};
  };

  explicit Contract(Outline outline);
  Contract(const Contract&) = delete;
  Contract& operator=(const Contract&) = delete;
  virtual ~Contract() = default;

  const Outline& outline() const { return outline_; }
  const std::string& name() const { return outline_.name; }
  // Null if there is none of this name.
  const Family* family(const std::string& name) const;
  const Knob* knob(const std::string& name) const;
  const TensorSpec* tensor(const std::string& name) const;
  // As a plugin gets it.
  double option_number(const Settings& options, const std::string& name) const;

  // --- Cases

  virtual Calls generate(const Recipe& recipe) const = 0;
  // The knobs, with the traits that follow from them.
  virtual Settings with_traits(const Settings& knobs) const { return knobs; }
  // These two are for a reference that is too slow for the sizes of a real model. For drawn knobs:
  // a case like theirs that the domain allows and that is quick to judge, as far as there is one.
  virtual Settings fitted(const Settings& knobs, const Domain& /*domain*/) const { return knobs; }
  // For a workload's knobs: the case on which a kernel is judged before it is timed on them.
  virtual Settings judged_for(const Settings& knobs, const Domain& /*domain*/) const {
    return knobs;
  }
  // Roughly what the tensors of such a case take.
  virtual double bytes(const Settings& /*knobs*/) const { return 0; }
  // Roughly what its truth and its first models take on one core. It is a formula, not a
  // measurement, so that a seed gives the same cases on every machine.
  virtual double seconds_to_judge(const Settings& /*knobs*/) const { return 0; }
  // What any kernel must move and compute for it.
  virtual Cost least_cost(const Settings& /*knobs*/) const { return {}; }
  // The knobs and traits that a call shows. Throws InputError if the call is malformed.
  virtual Settings describe(const Call& call) const = 0;
  // "1 sequence of 65 tokens, 1 head"
  virtual std::string phrase(const Calls& calls) const = 0;
  // Throws InputError for conventions that the operation does not have.
  virtual void check_conventions(const Settings& conventions) const;
  // The same problem, for a kernel with other conventions.
  virtual Call adapt(const Call& call, const Settings& /*conventions*/) const { return call; }
  // The output tensors. In-out tensors keep the type that they came with.
  virtual std::map<std::string, TensorType> outputs(const Call& call) const = 0;

  // --- Shrinking: candidates, boldest first. The engine tries each knob's simpler choices itself.

  virtual std::vector<Settings> smaller(const Settings& /*knobs*/) const { return {}; }
  virtual std::vector<std::function<Calls()>> cuts(const Calls& /*calls*/) const { return {}; }

  // --- Judging

  virtual Results reference(const Calls& calls) const = 0;
  // What a correct kernel of this precision could return. `index` is below outline().models.
  virtual Results model(const Calls& calls, const Precision& precision, int index) const = 0;
  virtual JudgeKind judge_kind(const Call& /*call*/, const std::string& /*tensor*/,
                               const TensorMap& /*truth*/) const {
    return JudgeKind::budget;
  }
  // By default one block, with the last axis for its columns.
  virtual std::vector<Block> blocks(const Call& call, const std::string& tensor,
                                    const Shape& shape) const;
  // What is wrong with a call's outputs of JudgeKind::custom, if anything.
  virtual std::optional<Complaint> judge_custom(const Call& call, const TensorMap& outputs,
                                                const Precision& precision) const;
  // A change to a part of an in-out tensor that the calls must leave alone, if there is one.
  virtual std::optional<Complaint> stray_write(const Calls& /*calls*/,
                                               const Results& /*results*/) const {
    return std::nullopt;
  }
  // An element in the operation's own words: "token 64 of sequence 0, head 1".
  virtual std::string locate(const Call& call, const std::string& tensor, const Shape& shape,
                             int64_t index) const;

  // --- Diagnosis

  // Likeliest first. `results` are the kernel's, so that a constant can be fitted to them.
  virtual std::vector<Rival> rivals(const Calls& /*calls*/, const Results& /*results*/) const {
    return {};
  }

 private:
  Outline outline_;
};

}  // namespace assay
