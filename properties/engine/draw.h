// Turns families into recipes inside a kernel's domain.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "assay/core/random.h"
#include "assay/properties/engine/variants.h"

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
  Settings with_pinned_axes(Settings knobs, const Family& family) const;
  Settings stretched(const Settings& knobs, const Axis& axis, int64_t index) const;
  Settings attempt_knobs(const Family& family, int64_t index, int attempt, Random random) const;
  void find_pinned_axes();

  const Declaration& declaration_;
  const Operation& operation_;
  Options options_;
  Variants variants_;
  // Traits that the domain fixes where chance would not hit them.
  std::vector<const Axis*> pinned_;
};

}  // namespace assay
