// Reads inputs as people save them: under other names, with a batch axis, in whatever type.
#pragma once

#include "assay/properties/engine/operation.h"

namespace assay {

// The same call under the operation's own names and shapes. A tensor of no axes that the operation
// does not have is an option, and its outputs are dropped. Throws InputError.
Call understand(const Operation& operation, const Call& call);

using Metadata = std::map<std::string, std::string>;

// Removes the entries of a file's metadata that are options of the operation, under any of their
// names, and returns them. `call` is what the file holds, once understood. Throws InputError for an
// entry that stands for a tensor which the call lacks.
Settings take_options(const Operation& operation, const Call& call, Metadata& metadata);

// For assay's own formats, which list each call's options. Throws InputError.
void require_no_options(const Operation& operation, const Call& call, Metadata metadata);

}  // namespace assay
