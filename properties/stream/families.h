// The space of delta.prefill's cases, and the named regions of it.
#pragma once

#include <vector>

#include "assay/properties/engine/operation.h"

namespace assay::delta {

enum class Keys : uint8_t { random, near_parallel, one, four, unnormalised, faint, swaps };
enum class Gates : uint8_t { usual, zero, slow, faint, seams, strong, resets, infinite };
enum class Betas : uint8_t { usual, up_to_two, near_one, near_one_or_two, two, weak, sparse };

// How a family's values are drawn.
struct Style {
  Keys keys = Keys::random;
  Gates gates = Gates::usual;
  Betas betas = Betas::usual;
  bool outlier_channels = false;
  bool uneven_rows = false;
  bool nan_neighbours = false;
};

std::vector<Knob> prefill_knobs();
std::vector<Settings> prefill_variants();
std::vector<Family> prefill_families();
// The family `many-rows`, for an operation on whole sequences.
Family repeated_sequences();
const Style& style_of(const std::string& family);

// Whether its gates could as well be drawn in another way.
bool has_usual_gates(const std::string& family);

}  // namespace assay::delta
