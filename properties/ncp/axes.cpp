#include <algorithm>
#include <numeric>

#include "assay/properties/ncp/entries.h"

namespace assay::ncp {
namespace {

// An incomplete chunk at a document's end makes no concept.
int64_t count_concepts(const Problem& problem) {
  const int64_t tokens_each = problem.settings.integer("span");
  return std::transform_reduce(problem.lengths.begin(), problem.lengths.end(), int64_t{0},
                               std::plus{}, [&](int64_t length) { return length / tokens_each; });
}

}  // namespace

Axis usual_axis(const std::string& symbol) {
  using enum AxisRole;
  // The lists are: usual, edges, of models, stretched.
  static const std::vector<Axis> all{
      {.name = "tokens", .symbol = "T", .role = summed, .may_be_empty = true},
      {.name = "concepts", .symbol = "M", .role = summed, .may_be_empty = true},
      {"rows", "R", summed, {4, 12, 16}, {1, 2, 7, 17, 33}},
      {"width", "d"},
      {"columns", "C"},
      {"vocabulary",
       "V",
       channel,
       {11, 32},
       {257, 2, 127, 9, 129},
       {2051, 4099, 16387, 4096},
       Integers{100278, 151936, 262144}},
      {"codewords",
       "N",
       channel,
       {5, 16},
       {129, 7, 1, 127, 9},
       {128, 128, 128, 256},
       Integers{1024, kPast16Bits}},
      // Shrunk to 1, these two would make two normalisations the same, and the diagnosis a guess.
      {"segments", "S", channel, {2, 3}, {1, 2, 4}, {2, 1, 4, 2}, Integers{32, 131}, {}, {}, 2},
      {"channels",
       "w",
       channel,
       {4, 8},
       {3, 1, 16, 33},
       {128, 128, 128, 64},
       Integers{256, 1031},
       {},
       {},
       2},
      {"sources", "J", channel, {2, 3, 5}, {1, 2, 9, 17, 3}, {9, 3, 2, 4}, Integers{33, 67}},
      {.name = "heads", .symbol = "H", .role = independent, .stretched = Integers{64, 131}},
      {"head_width",
       "c",
       channel,
       {4, 8, 16},
       {64, 2, 32, 6, 16},
       {128, 128, 128, 64},
       Integers{96, 192, 256}}};
  return *std::ranges::find(all, symbol, &Axis::symbol);
}

void add_axes(Operation& operation) {
  std::vector<Axis>& axes = operation.axes;
  const auto add = [&](const std::string& symbol) {
    if (operation.axis_of_symbol(symbol) == nullptr) axes.push_back(usual_axis(symbol));
  };
  if (operation.packing) add("T");
  for (const TensorSpec& spec : operation.tensors) std::ranges::for_each(spec.axes, add);
  for (Axis& axis : axes) {
    if (axis.symbol == "d" && operation.axis_of_symbol("w") != nullptr) axis.factors = "S w";
    if (axis.symbol == "M" && operation.packing) {
      axis.name = "";
      axis.follows = count_concepts;
    }
    axis.prefers.set("window", int64_t{0});
    // Two concepts, and a token that is left over.
    if (operation.option("span") != nullptr)
      axis.prefers = {{"span", int64_t{4}}, {"lengths", Integers{9}}};
  }
}

}  // namespace assay::ncp
