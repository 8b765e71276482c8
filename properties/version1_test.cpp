// A saved case may hold its recipe alone, so a recipe must give the same tensors in every release.
// Each line of version1_recipes.jsonl is a case that the first release saved. Its name is a hash of
// its tensors. A family that needs other values must take a new name.
#include <fstream>
#include <nlohmann/json.hpp>

#include "assay/core/size_limits.h"
#include "assay/core/testing.h"
#include "assay/properties/catalogue.h"
#include "assay/properties/engine/case_file.h"

namespace assay {
namespace {

TEST(Version1, RecipesGiveTheSameTensors) {
  std::ifstream lines(ASSAY_RECIPES);
  int count = 0;
  for (std::string line; std::getline(lines, line); ++count) {
    const auto saved = nlohmann::json::parse(line);
    const std::string name = saved.at("name");
    const Recipe recipe{saved.at("op"), name.substr(0, name.rfind('-')), saved.at("seed"),
                        saved.at("knobs").get<Settings>()};
    const auto cases =
        cases_of_file(to_file({.recipe = recipe}), nullptr, operations(), case_memory_limit());
    EXPECT_EQ(file_name(cases.at(0)), name + ".safetensors") << recipe.op;
  }
  EXPECT_GT(count, 200);
}

}  // namespace
}  // namespace assay
