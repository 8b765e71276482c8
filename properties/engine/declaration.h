// What a kernel says of itself. docs/declaration.md has the JSON form.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "assay/properties/engine/domain.h"
#include "assay/properties/engine/operation.h"

namespace assay {

struct Declaration {
  // `precision`, or class fp32 where `precision` is only the default for 16-bit inputs.
  Precision precision_for(const Calls& calls) const;

  const Operation* operation = nullptr;
  std::string like{};  // The preset, if any.
  std::string device = "cpu";
  Precision precision{};
  bool class_follows_type = false;
  Domain domain{};
  Settings
      requested{};  // The options that it gets because its domain names them, at their defaults.
  Settings conventions{};
  std::set<std::string> promises{};
  // How many combinations of type, head size and head count to try. 0: find out by timing.
  int64_t variants = 0;
  bool allocates_outputs = false;
};

// Each layer is a JSON object that overrides the ones before; the preset that they name underlies
// them all. Throws InputError.
Declaration parse_declaration(const std::vector<std::string>& layers,
                              const std::vector<const Operation*>& operations);

// Throws InputError, listing the operations, if there is none of this name.
const Operation& find_operation(const std::string& op,
                                const std::vector<const Operation*>& operations);

}  // namespace assay
