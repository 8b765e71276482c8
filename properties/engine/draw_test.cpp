#include "assay/properties/engine/draw.h"

#include "assay/core/testing.h"
#include "assay/properties/engine/operation_json.h"

namespace assay {
namespace {

TEST(RecipeSource, StopsShorteningAStretchedAxisWhereNoSizeIsQuick) {
  Operation slow = operation_from_json(R"({
    "name": "toy.slow", "dtypes": ["fp32"], "inputs": [["x", "[rows]"]],
    "outputs": [["y", "[rows]"]], "sizes": [["rows", "summed"]]})");
  slow.own.seconds_to_judge = [](const Settings&) { return 100.0; };
  slow = complete(slow);
  const Declaration declaration{.operation = &slow};
  const Drawn drawn = RecipeSource(declaration, {}).draw(*slow.family("stretch-rows"), 0);
  EXPECT_EQ(drawn.recipe.value_or(Recipe{}).knobs.integer("rows"), 1) << drawn.reason;
}

}  // namespace
}  // namespace assay
