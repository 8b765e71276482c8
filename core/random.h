// Random numbers that are the same on every machine.
#pragma once

#include <cstdint>
#include <string_view>

namespace assay {

// A counter-based generator: a value depends on its coordinates alone, so a shorter case keeps the
// values of a longer one. `Random(seed)["k"][token][channel].normal()`
class Random {
 public:
  explicit Random(uint64_t seed) : key_(mix(seed)) {}

  Random operator[](int64_t coordinate) const {
    return Random(key_ + 0x9e3779b97f4a7c15 * (static_cast<uint64_t>(coordinate) + 1));
  }
  Random operator[](std::string_view name) const;

  uint64_t bits() const { return key_; }
  int64_t below(int64_t bound) const { return static_cast<int64_t>((key_ >> 1) % bound); }
  double uniform() const { return static_cast<double>(key_ >> 11) * 0x1p-53; }
  double uniform(double low, double high) const { return low + (high - low) * uniform(); }
  double log_uniform(double low, double high) const;

  // Mean 0, variance 1, bell-shaped: a sum of four uniform numbers, which needs no libm.
  double normal() const {
    const uint64_t sum =
        (key_ & 0xffff) + (key_ >> 16 & 0xffff) + (key_ >> 32 & 0xffff) + (key_ >> 48);
    return (static_cast<double>(sum) - 2 * 65535.0) * (1.7320508075688772 / 65536);
  }

 private:
  // The finaliser of SplitMix64.
  static uint64_t mix(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  }

  uint64_t key_;
};

// For making inputs. The last bit of libm's results varies by version and processor; these use
// only operations that IEEE 754 fixes.
namespace portable {
double exp(double x);
double log(double x);  // x > 0
inline double sigmoid(double x) { return 1 / (1 + exp(-x)); }
}  // namespace portable

}  // namespace assay
