// What timing and huge cases need of a device. The GPU plugin offers this beside its entry.
#pragma once

#include <cstddef>

namespace assay {

// A function returns null, or the text of its error. All work goes on the device's stream.
struct Instruments {
  const char* (*driver_version)();
  const char* (*fill)(void* memory, size_t bytes);
  const char* (*copy)(void* to, const void* from, size_t bytes);
  // Raises the 64-bit number at `most` to bits · 2³² + i, where period i differs from the first in
  // so many bits of some fixed share.
  const char* (*compare_periods)(const void* data, size_t period, size_t count, void* most);
  // c = a b, for square bf16 matrices.
  const char* (*multiply)(void* c, const void* a, const void* b, int size);
  const char* (*start_clock)();
  // Waits for the work since start_clock.
  const char* (*stop_clock)(double* seconds);
  // Whether power or heat holds the device's clock down just now. False if that cannot be known.
  bool (*is_throttled)();
};

}  // namespace assay

extern "C" __attribute__((visibility("default"))) const assay::Instruments* assay_instruments();
