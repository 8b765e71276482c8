// What an operation may do itself, where its axes and tensors cannot say it.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "assay/properties/engine/tensor_spec.h"
#include "assay/reference/precision.h"

namespace assay {

// A matrix within an output, say one head's. It is judged alone, along its rows and its columns.
struct Block {
  int64_t first;  // A flat index.
  int64_t rows;
  int64_t row_stride;
  int64_t columns;
};

// A problem that a failing kernel may have solved in place of the one that it was given.
struct Slip {
  std::string summary;  // "ignores l2norm"
  std::string flag;     // That would declare it. Empty for a plain mistake.
  Calls calls;          // With outputs of the same shapes.
};

// What an operation finds wrong with a kernel's results.
struct Complaint {
  std::string tensor;
  std::string summary;
  std::string where{};
};

struct Cost {
  double bytes = 0;
  double flops = 0;
};

using TensorTypes = std::map<std::string, TensorType>;
using Cuts = std::vector<std::function<Calls()>>;

// How people save an operation's inputs. Every function may throw InputError, or be empty.
struct Aliases {
  // From the lower-case name of a tensor or an option elsewhere, to the operation's own.
  std::map<std::string, std::string> names{};
  // Names that mean different things in different libraries, with what to do instead.
  std::map<std::string, std::string> ambiguous{};
  std::function<void(Call&)> fold_batch{};
};

// Each may be empty. One that is named as a function of Operation replaces what that would derive.
struct Extras {
  // For its own families. The engine's start from what this makes of the first.
  std::function<Calls(const Recipe&)> generate{};
  // Fills in the tensors of Kind::given, once the others have their values.
  std::function<void(Call&, const Recipe&)> amend{};
  // Why no kernel is to get this call, if none is: the reference refuses it, say.
  std::function<std::optional<std::string>(const Call&)> refusal{};

  // With these the operation has knobs of its own, and checks its inputs itself.
  std::function<Settings(const Settings& knobs)> with_traits{};
  std::function<Settings(const Call&)> describe{};
  std::function<void(Call&)> to_kernel_types{};
  // Refuses knobs that could not even be sized up safely.
  std::function<void(const Settings& knobs)> check_knobs{};
  // Sets the sizes that neither the inputs' shapes nor the axes give.
  std::function<void(Problem&)> relate{};

  std::function<double(const Settings& knobs)> bytes{};
  std::function<double(const Settings& knobs)> seconds_to_judge{};
  std::function<Cost(const Settings& knobs)> least_cost{};
  std::function<std::string(const Calls&)> phrase{};
  std::function<TensorTypes(const Call&)> outputs{};

  std::function<void(const Settings& conventions)> check_conventions{};
  std::function<Call(const Call&, const Settings& conventions)> adapt{};

  std::function<std::vector<Settings>(const Settings& knobs)> smaller{};
  std::function<Cuts(const Call&)> cuts{};

  std::function<std::vector<Block>(const Call&, const std::string& tensor, const Shape&)> blocks{};
  // Nothing leaves that tensor to the engine.
  std::function<std::optional<std::string>(const Call&, const std::string& tensor, const Shape&,
                                           int64_t index)>
      locate{};
  // What is wrong with a call's outputs of JudgeKind::custom, or with its indices at a tie.
  std::function<std::optional<Complaint>(const Call&, const TensorMap& outputs, const Precision&)>
      judge{};
  // A change to a part of an in-out tensor that the calls must leave alone, if there is one.
  std::function<std::optional<Complaint>(const Calls&, const Results&)> stray_write{};

  std::function<std::vector<Slip>(const Calls&, const Results&)> slips{};
  // More hints for a failure on these calls.
  std::function<std::vector<std::string>(const Calls&)> advice{};
};

}  // namespace assay
