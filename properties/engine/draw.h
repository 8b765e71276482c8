// Turns families into recipes inside a kernel's domain.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "assay/properties/engine/declaration.h"

namespace assay {

struct Drawn {
  std::optional<Recipe> recipe{};
  std::string reason{};  // Why there is none.
};

class RecipeSource {
 public:
  struct Options {
    uint64_t seed = 0;
    int64_t variants = 0;  // Keep to so many. 0: no limit.
    bool huge = false;     // Allow cases that take gigabytes.
  };

  // The declaration must outlive the source.
  RecipeSource(const Declaration& declaration, const Options& options);

  // The same arguments always give the same recipe.
  Drawn draw(const Family& family, int64_t index) const;
  // Why a case with these knobs must not be run, if it must not.
  std::optional<std::string> objection(const Settings& knobs) const;
  bool keeps_variants() const { return !variants_.empty(); }

 private:
  Settings family_knobs(const Family& family, int64_t index) const;
  const Settings* variant_for(const Settings& fixed, int64_t turn) const;
  std::vector<Value> usual_values(const Knob& knob) const;
  void choose_variants();

  const Declaration& declaration_;
  const Contract& contract_;
  Options options_;
  std::vector<Settings> variants_;
};

// The knobs that cost at least this much.
Settings knobs_costing(const Contract& contract, const Settings& knobs, KnobCost cost);

}  // namespace assay
