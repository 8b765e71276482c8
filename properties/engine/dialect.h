// Reads inputs as people save them: under other names, with a batch axis, in whatever type.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "assay/properties/engine/contract.h"

namespace assay {

// What is particular to one operation. Every function may throw InputError, or be empty.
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

// Not thread-safe: the catalogue does this once, before it hands any contract out.
void attach_dialect(const Contract& contract, Dialect dialect);
const Dialect& dialect_of(const Contract& contract);

// The same call under the operation's own names and shapes. A tensor of no axes that the operation
// does not have is an option, and its outputs are dropped. Throws InputError.
Call understand(const Contract& contract, const Call& call);

}  // namespace assay
