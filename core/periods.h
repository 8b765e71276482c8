// Device memory that holds the same bytes again and again, built and compared where it lies.
#pragma once

#include <cstddef>
#include <cstdint>

#include "assay/core/device.h"

namespace assay {

// Copies the first `period` bytes over the rest of `total`.
void repeat_bytes(const Device& device, std::byte* data, int64_t period, int64_t total);

// Of `count` periods, one that differs from the first in about the most bits. 0 if none differs.
int64_t most_changed_period(const Device& device, const std::byte* data, int64_t period,
                            int64_t count);

}  // namespace assay
