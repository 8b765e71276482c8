// The sizes of an operation that a check stretches, one at a time. A case that is long on one axis
// and short on the others is cheap, and meets the limits that real models meet.
#pragma once

#include <functional>
#include <string>

#include "assay/properties/engine/domain.h"

namespace assay {

// Odd, and past what 16 bits or a grid's second dimension can count.
inline constexpr int64_t kPast16Bits = 65539;

struct Axis {
  void resize(Settings& knobs, int64_t size, const Domain& domain) const;
  // Those of `sizes` that the domain allows, and the ends of its own range or list. Ascending.
  Integers sizes_within(const Domain& domain) const;

  std::string name;    // Of a knob or a trait.
  Integers sizes;      // What models use, and beyond. Ascending.
  Settings prefers{};  // Keeps the other axes short.
  // For a trait: sets the knobs that it follows from.
  std::function<void(Settings& knobs, int64_t size, const Domain& domain)> set{};
};

// "stretch-value-heads"
std::string stretch_family_name(const Axis& axis);
// Such a family has ordinary values.
bool is_stretch_family(const std::string& name);

// As many sequences, with so many tokens in all. For the `set` of an axis.
Integers with_total(Integers lengths, int64_t tokens);

}  // namespace assay
