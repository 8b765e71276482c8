// One size of an operation, and the lengths that a check gives it.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "assay/properties/engine/domain.h"

namespace assay {

struct Problem;

// Odd, and past what 16 bits or a grid's second dimension can count.
inline constexpr int64_t kPast16Bits = 65539;

// The symbols of some axes, as in "T H c". One of digits stands for that length.
struct Dims : std::vector<std::string> {
  Dims() = default;
  Dims(const char* symbols);
  explicit Dims(std::vector<std::string> symbols) : vector(std::move(symbols)) {}
};

enum class AxisRole : uint8_t {
  independent,  // Separate problems, such as heads. Each is judged alone.
  summed,       // Rows, in no order. A result or a gradient may be a sum over them.
  sequential,   // Tokens.
  channel,
};

struct Axis {
  bool counts_rows() const { return role == AxisRole::summed || role == AxisRole::sequential; }
  bool is_derived() const { return !factors.empty() || follows || set; }
  void resize(Settings& knobs, int64_t size, const Domain& domain) const;
  // The stretched sizes that the domain allows, and the ends of its own range or list. Ascending.
  Integers sizes_within(const Domain& domain) const;
  // Fills in what is left open, from the role.
  void complete();

  std::string name;    // In domains and reports. Empty for an axis that only tensors need.
  std::string symbol;  // In the tensors' Dims. Empty for a size that none has.
  AxisRole role = AxisRole::channel;

  Integers usual{};
  Integers edges{};      // The smallest, and those around a tile's.
  Integers of_models{};  // Each goes with the same place in the other axes' lists.
  // For cases that are long on this axis and short on the others. Those are cheap, and meet the
  // limits that real models meet. Ascending.
  std::optional<Integers> stretched{};
  Settings prefers{};  // What keeps the other axes short then.

  Integers only{};    // In place of all those: no case leaves this list's range. Ascending.
  int64_t least = 1;  // That shrinking goes to.
  int64_t multiple_of = 1;
  bool may_be_empty = false;
  bool on_request = false;  // As for a Knob. It is 1 otherwise.

  // A drawn case has room on it for the product of these axes, as a cache has for its new rows.
  std::vector<std::string> holds{};

  // How it follows from others: as their product, which can be solved for any one, or in any way.
  Dims factors{};
  std::function<int64_t(const Problem&)> follows{};
  // For one that is no knob: sets the knobs that it follows from.
  std::function<void(Settings& knobs, int64_t size, const Domain& domain)> set{};
};

// As many sequences, with so many tokens in all. For the `set` of an axis.
Integers with_total(Integers lengths, int64_t tokens);

}  // namespace assay
