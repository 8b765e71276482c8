#pragma once

#include <cstddef>

namespace assay::gpu {

// As in Instruments.
const char* compare_periods(const void* data, size_t period, size_t count, void* most);

}  // namespace assay::gpu
