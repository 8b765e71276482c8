// How much a file may ask for. docs/formats.md states the same figures.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "assay/core/error.h"

namespace assay {

inline constexpr uint64_t kLargestHeader = 16 << 20;
inline constexpr uint64_t kLargestText = 256 << 20;
inline constexpr int kDeepestJson = 32;

// In bytes. The largest built-in family takes about half of the 32 GiB.
inline double case_memory_limit() {
  const double installed =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  return installed > 0 ? std::min(0x1p35, installed) : 0x1p35;
}

inline void require_memory(std::string_view what, double bytes, double limit) {
  if (bytes <= limit) return;
  reject("{} would take {:.4g} GiB, and the limit on case memory is {:.4g} GiB", what,
         bytes / 0x1p30, limit / 0x1p30);
}

}  // namespace assay
