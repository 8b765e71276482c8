// The cases of a check.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "assay/properties/engine/draw.h"

namespace assay {

struct PlannedCase {
  Recipe recipe;
  bool with_properties;
};

struct Plan {
  // Families take turns, so that a fault that any of them shows is found early.
  std::vector<PlannedCase> cases;
  std::map<std::string, std::string> left_out;  // Families, with the reason.
};

// All of them if `names` is empty. Throws InputError for an unknown one.
std::vector<const Family*> select_families(const Operation& operation,
                                           const std::vector<std::string>& names);

// Round 0 is the default check. Each later round has as many cases again, all new.
Plan make_plan(const RecipeSource& source, const std::vector<const Family*>& families,
               int64_t round = 0);

// Without as many of each family's first cases as `done` has.
Plan rest_of(Plan plan, std::span<const PlannedCase> done);

}  // namespace assay
