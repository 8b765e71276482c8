// The verdict on outputs that the caller has computed itself.
#pragma once

#include "assay/properties/engine/declaration.h"

namespace assay {

// `given` is the call as the kernel got it, in the declaration's conventions. As in an input file,
// tensors may have other names and a batch axis. An output that is left out is not judged. Throws
// InputError. Returns the message of a failed assertion, which is empty for a pass.
std::string objection_to_outputs(const Declaration& declaration, const Call& given,
                                 const TensorMap& outputs);

}  // namespace assay
