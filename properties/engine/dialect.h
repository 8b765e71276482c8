// Reads inputs as people save them: under other names, with a batch axis, in whatever type.
#pragma once

#include "assay/properties/engine/contract.h"

namespace assay {

// The same call under the operation's own names and shapes. A tensor of no axes that the operation
// does not have is an option, and its outputs are dropped. Throws InputError.
Call understand(const Contract& contract, const Call& call);

}  // namespace assay
