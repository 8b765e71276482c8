#pragma once

#include "assay/fuzz/delta/planted_faults.h"
#include "assay/fuzz/suite.h"

namespace assay::fuzz {

Kernel kernel_of(const EmulatedOperation& operation, const std::string& name,
                 const Emulation& emulation);

Suite prefill_suite();
Suite backward_suite();
Suite decode_suite();

}  // namespace assay::fuzz
