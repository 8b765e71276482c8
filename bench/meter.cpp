#include "assay/bench/meter.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "assay/core/plugin_library.h"
#include "assay/core/random.h"
#include "assay/core/stopwatch.h"
#include "assay/core/tensor.h"

namespace assay::bench {
namespace {

// Several times any card's L2.
constexpr size_t kFlushBytes = size_t{256} << 20;

void require(const char* error) {
  if (error != nullptr) throw DeviceError(error);
}

}  // namespace

Meter::Meter(const Device& device) : device_(device) {
  if (device.is_host()) return;
  instruments_ = &gpu_instruments();
  scratch_ = device.allocate(kFlushBytes);
  flush();
  flush_seconds_ = time([&] { flush(); });
}

std::string Meter::driver() const {
  return instruments_ != nullptr ? instruments_->driver_version() : "none";
}

void Meter::flush() const { require(instruments_->fill(scratch_.get(), kFlushBytes)); }

double Meter::time(const std::function<void()>& enqueue) const {
  const Stopwatch watch;
  if (instruments_ != nullptr) require(instruments_->start_clock());
  enqueue();
  double seconds = watch.seconds();
  if (instruments_ != nullptr) require(instruments_->stop_clock(&seconds));
  return seconds;
}

Ceilings Meter::measure_ceilings() {
  if (instruments_ == nullptr) return {};
  constexpr int kSize = 4096;
  constexpr size_t kCopyBytes = size_t{1} << 30;
  const auto best_of = [&](const std::function<void()>& enqueue) {
    double best = std::numeric_limits<double>::infinity();
    for (int i = 0; i < 5; ++i) {
      flush();
      best = std::min(best, time(enqueue));
    }
    return best;
  };
  const DeviceMemory from = device_.allocate(kCopyBytes);
  const DeviceMemory to = device_.allocate(kCopyBytes);
  // Zeros take less power than real data, and would give too high a rate.
  Tensor matrix(DType::bf16, {kSize / 16, kSize});
  for (int64_t i = 0; i < matrix.size(); ++i) matrix.set(i, Random(0)[i].normal());
  device_.upload(from.get(), matrix.bytes());
  for (size_t filled = matrix.bytes().size(); filled < kCopyBytes; filled *= 2) {
    require(instruments_->copy(from.get() + filled, from.get(), filled));
  }

  Ceilings ceilings;
  ceilings.bytes_per_second = 2 * kCopyBytes / best_of([&] {
                                require(instruments_->copy(to.get(), from.get(), kCopyBytes));
                              });
  const auto multiply = [&] {
    return instruments_->multiply(to.get(), from.get(), from.get(), kSize);
  };
  if (multiply() == nullptr)
    ceilings.flops_per_second = 2 * std::pow(kSize, 3) / best_of([&] { require(multiply()); });
  return ceilings;
}

std::optional<double> Meter::sample(const std::function<void()>& enqueue, double host_seconds) {
  if (instruments_ == nullptr) return time(enqueue);
  constexpr double kMostFlushes = 200;
  const int flushes =
      2 + static_cast<int>(std::min(1.5 * host_seconds / flush_seconds_, kMostFlushes));
  for (int i = 0; i < flushes; ++i) flush();
  const double seconds = time(enqueue);
  return instruments_->is_throttled() ? std::nullopt : std::optional(seconds);
}

}  // namespace assay::bench
