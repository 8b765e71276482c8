// A campaign's recipes: those of the families, with knobs changed at random.
#pragma once

#include <optional>
#include <vector>

#include "assay/core/random.h"
#include "assay/properties/engine/draw.h"

namespace assay::fuzz {

// Recipes whose calls run one after another, on the same buffers, in the first one's layout.
using Sequence = std::vector<Recipe>;

class Mixer {
 public:
  // The families must each have a recipe in `source`. The first two arguments must outlive it.
  Mixer(const Declaration& declaration, const RecipeSource& source,
        std::vector<const Family*> families, uint64_t seed);

  // Case number `index` of the campaign. It depends on nothing that the kernel has returned. Empty
  // if the draw fell outside the domain.
  Sequence draw(int64_t index) const;
  // The recipe with one knob changed, or else with other values.
  Recipe neighbour(const Recipe& recipe, Random random) const;

 private:
  std::optional<Recipe> with_knob_changed(const Recipe& recipe, Random random) const;
  Value other_value(const Knob& knob, const Value& current, Random random) const;

  const Declaration& declaration_;
  const Operation& operation_;
  const RecipeSource& source_;
  std::vector<const Family*> families_;
  Random random_;
};

}  // namespace assay::fuzz
