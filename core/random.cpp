#include "assay/core/random.h"

#include <cmath>
#include <numbers>

namespace assay {

Random Random::operator[](std::string_view name) const {
  Random result = *this;
  for (const char letter : name) result = result[int64_t{static_cast<unsigned char>(letter)}];
  return result;
}

double Random::log_uniform(double low, double high) const {
  return portable::exp(uniform(portable::log(low), portable::log(high)));
}

double portable::exp(double x) {
  if (std::isnan(x)) return x;
  if (std::abs(x) > 750) return x < 0 ? 0 : INFINITY;
  const double doublings = std::round(x / std::numbers::ln2);
  const double rest = x - doublings * std::numbers::ln2;
  double series = 1;
  for (int term = 14; term > 0; --term) series = 1 + series * rest / term;
  return std::ldexp(series, static_cast<int>(doublings));
}

double portable::log(double x) {
  int doublings = 0;
  const double mantissa = std::frexp(x * std::numbers::sqrt2, &doublings) * std::numbers::sqrt2;
  const double ratio = (mantissa - 1) / (mantissa + 1);  // log m = 2 artanh of this
  double series = 0;
  for (int power = 23; power > 0; power -= 2) series = 1.0 / power + series * ratio * ratio;
  return 2 * ratio * series + (doublings - 1) * std::numbers::ln2;
}

}  // namespace assay
