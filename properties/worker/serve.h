#pragma once

#include <functional>

#include "assay/properties/engine/target.h"

namespace assay {

// The worker's side: loads the target, and runs jobs until the WorkerRunner that started this
// process hangs up. Throws InputError if none did.
void serve(const std::function<Target()>& load);

}  // namespace assay
