#include "assay/core/instruments.h"

#include "assay/gpu/compare_periods.h"
#include "assay/gpu/cublas.h"
#include "assay/gpu/driver.h"

namespace assay::gpu {
namespace {

struct Management {
  Management() : library(dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL)) {
    std::array<char, 32> bus{};
    call("cuDeviceGetPCIBusId", bus.data(), static_cast<int>(bus.size()), driver().device);
    if (!succeeds(library, "nvmlInit_v2")) return;
    succeeds(library, "nvmlSystemGetDriverVersion", version.data(),
             static_cast<unsigned>(version.size()));
    succeeds(library, "nvmlDeviceGetHandleByPciBusId_v2", bus.data(), &device);
  }

  void* library;
  void* device = nullptr;
  std::array<char, 96> version{"unknown"};
};

const Management& management() {
  static const Management instance;
  return instance;
}

bool is_throttled() {
  // The power cap, the hardware's slowdown and power brake, and both kinds of thermal slowdown.
  constexpr unsigned long long kThrottling = 0x4 | 0x8 | 0x20 | 0x40 | 0x80;
  unsigned long long reasons = 0;
  return management().device != nullptr &&
         succeeds(management().library, "nvmlDeviceGetCurrentClocksThrottleReasons",
                  management().device, &reasons) &&
         (reasons & kThrottling) != 0;
}

const char* multiply(void* c, const void* a, const void* b, int size) {
  using namespace cublas;
  static void* handle = nullptr;
  if (handle == nullptr && !succeeds(library(), "cublasCreate_v2", &handle))
    return "cuBLAS is not installed";
  const float one = 1;
  const float zero = 0;
  const bool ran =
      succeeds(library(), "cublasSetStream_v2", handle, driver().stream) &&
      succeeds(library(), "cublasGemmEx", handle, kTransposed, kPlain, size, size, size, &one, a,
               kBf16, size, b, kBf16, size, &zero, c, kBf16, size, kComputeFp32, kAnyAlgorithm);
  return ran ? nullptr : "cuBLAS failed";
}

struct Clock {
  void* start = nullptr;
  void* stop = nullptr;
};

Clock& events() {
  static Clock clock;
  return clock;
}

const char* record(void*& event) {
  const char* error = event == nullptr ? call_in_context("cuEventCreate", &event, 0U) : nullptr;
  return error != nullptr ? error : call_in_context("cuEventRecord", event, driver().stream);
}

const char* stop_clock(double* seconds) {
  float milliseconds = 0;
  const char* error = record(events().stop);
  if (error == nullptr) error = call("cuEventSynchronize", events().stop);
  if (error == nullptr)
    error = call("cuEventElapsedTime", &milliseconds, events().start, events().stop);
  *seconds = milliseconds / 1e3;
  return error;
}

constexpr Instruments kInstruments{
    .driver_version = [] { return management().version.data(); },
    .fill =
        [](void* memory, size_t bytes) {
          return call_in_context("cuMemsetD32Async", memory, 0U, bytes / 4, driver().stream);
        },
    .copy =
        [](void* to, const void* from, size_t bytes) {
          return call_in_context("cuMemcpyDtoDAsync_v2", to, from, bytes, driver().stream);
        },
    .compare_periods = compare_periods,
    .multiply = multiply,
    .start_clock = [] { return record(events().start); },
    .stop_clock = stop_clock,
    .is_throttled = is_throttled};

}  // namespace
}  // namespace assay::gpu

const assay::Instruments* assay_instruments() { return &assay::gpu::kInstruments; }
