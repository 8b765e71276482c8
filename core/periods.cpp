#include "assay/core/periods.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "assay/core/plugin_library.h"

namespace assay {

void repeat_bytes(const Device& device, std::byte* data, int64_t period, int64_t total) {
  for (int64_t done = period; done < total; done *= 2) {
    const int64_t bytes = std::min(done, total - done);
    if (device.is_host()) {
      std::memcpy(data + done, data, bytes);
    } else if (const char* error = gpu_instruments().copy(data + done, data, bytes)) {
      throw DeviceError(error);
    }
  }
  device.synchronize();
}

int64_t most_changed_period(const Device& device, const std::byte* data, int64_t period,
                            int64_t count) {
  // The number of bits in the upper half, and the period in the lower.
  uint64_t most = 0;
  if (device.is_host()) {
    for (int64_t index = 1; index < count; ++index) {
      const std::byte* const own = data + index * period;
      if (std::memcmp(data, own, period) == 0) continue;
      uint64_t bits = 0;
      for (int64_t i = 0; i < period; ++i)
        bits += std::popcount(std::to_integer<uint8_t>(data[i] ^ own[i]));
      most = std::max(most, bits << 32 | index);
    }
  } else {
    const auto bytes = std::as_writable_bytes(std::span(&most, 1));
    const DeviceMemory found = device.allocate(bytes.size());
    device.upload(found.get(), bytes);
    if (const char* error = gpu_instruments().compare_periods(data, period, count, found.get()))
      throw DeviceError(error);
    device.synchronize();
    device.download(bytes, found.get());
  }
  return static_cast<uint32_t>(most);
}

}  // namespace assay
