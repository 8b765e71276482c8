// The space of an operation's cases, and the named places in it.
#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "assay/properties/engine/case.h"

namespace assay {

inline std::vector<Value> as_values(const Integers& sizes) { return {sizes.begin(), sizes.end()}; }
inline std::vector<Value> as_words(const std::vector<std::string>& words) {
  return {words.begin(), words.end()};
}
inline std::vector<Value> as_lists(const std::vector<Integers>& lists) {
  return {lists.begin(), lists.end()};
}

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
  // Most kernels lack it, so it keeps its first choice unless the kernel's domain names it.
  bool on_request = false;
};

// How far a kernel gets on inputs whose answers can be looked up.
struct LengthsTried {
  int64_t longest = 0;
  int64_t first_wrong = 0;  // 0 if it never went wrong.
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
  // For a family whose answers can be looked up: tries one input of about this length.
  std::function<LengthsTried(const Recipe&, int64_t length, const RunCall&)> try_length{};
  // It starts from the values of the operation's first family. Those of the engine all do.
  bool borrows_values = false;
  bool keeps_sizes = false;  // Even where the reference is slow at them.
  std::string stretches{};   // The axis whose stretched sizes its cases step through, if any.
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

}  // namespace assay
