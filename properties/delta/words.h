// The constructions for groups and automata, as families of delta.prefill.
#pragma once

#include <string>
#include <vector>

#include "assay/properties/engine/operation.h"
#include "assay/reference/delta/theory/constructions.h"

namespace assay::delta {

std::vector<Family> word_families();
bool is_word_family(const std::string& name);
const Construction& construction_of(const std::string& family);
// Each sequence has a word of its own. Its key heads take the construction's layers, last first.
Call generate_words(const Recipe& recipe);

}  // namespace assay::delta
