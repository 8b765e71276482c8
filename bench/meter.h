#pragma once

#include <functional>
#include <optional>
#include <string>

#include "assay/core/device.h"
#include "assay/core/instruments.h"

namespace assay::bench {

// What the device can do at best.
struct Ceilings {
  double bytes_per_second = 0;  // Read and written, in a large copy.
  double flops_per_second = 0;  // In a large bf16 product. 0 if there is no library for it.
};

// Times work on a device. On the CPU it is a stopwatch, which knows no ceilings.
class Meter {
 public:
  explicit Meter(const Device& device);

  std::string driver() const;
  Ceilings measure_ceilings();

  // The device's time for what `enqueue` puts on the stream, from a cold cache. Nothing if the
  // device was throttled. `host_seconds` is about how long `enqueue` itself takes: the device is
  // kept busy for longer, so that it never waits for a launch.
  std::optional<double> sample(const std::function<void()>& enqueue, double host_seconds);

 private:
  double time(const std::function<void()>& enqueue) const;
  void flush() const;

  Device device_;
  const Instruments* instruments_ = nullptr;
  DeviceMemory scratch_;
  double flush_seconds_ = 0;
};

}  // namespace assay::bench
