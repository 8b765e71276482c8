#include "assay/properties/stream/sizes.h"

#include <numeric>

#include "assay/core/error.h"

namespace assay::delta {
namespace {

int64_t size_knob(const Settings& knobs, const std::string& name) {
  constexpr int64_t kLargest = 1 << 20;
  const int64_t size = knobs.integer(name);
  if (size < 1 || size > kLargest) reject("{} must be from 1 to {}, not {}", name, kLargest, size);
  return size;
}

}  // namespace

PrefillSizes::PrefillSizes(const Settings& knobs)
    : dtype(parse_dtype(knobs.text("dtype"))),
      key_dim(size_knob(knobs, "key_dim")),
      value_dim(size_knob(knobs, "value_dim")),
      key_heads(size_knob(knobs, "key_heads")),
      group(size_knob(knobs, "group")),
      updates(size_knob(knobs, "updates")),
      boundaries{0} {
  const Integers& lengths = knobs.integers("lengths");
  if (lengths.empty()) reject("lengths is empty");
  const int64_t repeats = size_knob(knobs, "repeats");
  const bool packed = knobs.flag("packed");
  for (int64_t repeat = 0; repeat < repeats; ++repeat) {
    for (const int64_t length : lengths) {
      if (length < 0 || length > int64_t{1} << 32) reject("{} is no length", length);
      // A dense batch has one length.
      boundaries.push_back(boundaries.back() + (packed ? length : lengths.front()));
    }
  }
}

Integers differences(const Integers& boundaries) {
  Integers lengths(boundaries.size());
  std::adjacent_difference(boundaries.begin(), boundaries.end(), lengths.begin());
  lengths.erase(lengths.begin());
  return lengths;
}

}  // namespace assay::delta
