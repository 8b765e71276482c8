// Turns families into recipes inside a kernel's domain.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "assay/core/random.h"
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

  // How many cases the family has in one round.
  int64_t cases_of(const Family& family) const;
  // The same arguments always give the same recipe.
  Drawn draw(const Family& family, int64_t index) const;
  // Why a case with these knobs must not be run, if it must not.
  std::optional<std::string> objection(const Settings& knobs) const;
  bool keeps_variants() const { return !variants_.empty(); }

 private:
  Settings family_knobs(const Family& family, int64_t index) const;
  // `fixed` is what the family has set.
  Settings with_variant(const Settings& knobs, const Settings& fixed, int64_t turn,
                        bool lightest) const;
  Settings with_pinned_axes(Settings knobs, const Family& family) const;
  Settings stretched(const Settings& knobs, const Axis& axis, int64_t index) const;
  Settings attempt_knobs(const Family& family, int64_t index, int attempt, Random random) const;
  std::vector<Value> usual_values(const Knob& knob) const;
  void choose_variants();
  void find_pinned_axes();

  const Declaration& declaration_;
  const Contract& contract_;
  Options options_;
  std::vector<Settings> variants_;
  std::vector<const Axis*>
      pinned_;  // Traits that the domain fixes where chance would not hit them.
};

// The knobs that cost at least this much.
Settings knobs_costing(const Contract& contract, const Settings& knobs, KnobCost cost);

}  // namespace assay
