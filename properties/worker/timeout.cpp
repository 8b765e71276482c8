#include "assay/properties/worker/timeout.h"

#include <algorithm>

namespace assay {
namespace {

constexpr double kBytesPerLimit = 256e6;  // A larger case gets the limit several times over.
constexpr double kLeastSeconds = 1;
constexpr double kMargin = 10;

}  // namespace

double Timeout::seconds(bool is_first, double bytes) const {
  const double call = limits_.call * std::max(1.0, bytes / kBytesPerLimit);
  const double full = is_first ? std::max(call, limits_.first_call) : call;
  if (!has_hung_) return full;
  const double slowest = is_first ? std::max(slowest_first_, slowest_later_) : slowest_later_;
  const double growth = std::max(1.0, bytes / std::max(most_bytes_, 1e6));
  return std::min(full, growth * std::max(kLeastSeconds, kMargin * slowest));
}

void Timeout::saw_return(bool is_first, double bytes, double seconds) {
  double& slowest = is_first ? slowest_first_ : slowest_later_;
  slowest = std::max(slowest, seconds);
  most_bytes_ = std::max(most_bytes_, bytes);
}

}  // namespace assay
