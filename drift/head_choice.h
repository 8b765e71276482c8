// The file that says which heads of a model get more bits. docs/formats.md describes it.
// Everything here throws InputError, with the path if it has one.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "assay/drift/results.h"

namespace assay::pace::drift {

std::string head_choice_to_json(const HeadChoice& choice);
HeadChoice read_head_choice(const std::filesystem::path& path);

// `expected` has any of ModelShape's sizes, and perhaps a `name`.
void require_model(const HeadChoice& choice, const Settings& expected);

// Each layer's, from a file that must be for that model.
std::vector<Integers> wide_heads_for(const std::filesystem::path& path, const Settings& expected);

// Two models may have one shape. But a head's mean gate changes little from text to text, while
// those of unrelated heads are orders of magnitude apart. Both are [layer][head], of one shape.
void require_same_gates(const std::vector<std::vector<double>>& calibrated,
                        const std::vector<std::vector<double>>& found);

}  // namespace assay::pace::drift
