#include <array>
#include <cmath>
#include <functional>

#include "assay/core/random.h"
#include "assay/golden/pace/vectors.h"
#include "assay/reference/pace/state_problem.h"

namespace assay::golden {
namespace {

// Two heads of 64 × 32, unless it says otherwise.
struct StateDesign {
  const char* name;
  const char* fault;
  const char* reason;
  Settings options;
  std::function<double(Random, int64_t row, int64_t column)> entry =
      [](Random random, int64_t, int64_t) { return random.normal(); };
  Shape wide{};  // Every fourth flag is set, from the second on.
  Shape shape{1, 2, 64, 32};
};

// Row 0 gives each column its scale.
double on_a_tie(Random random, int64_t row, int64_t column) {
  const double scale = static_cast<double>(1025 + 31 * column) / 1024;
  return scale * (row == 0 ? 7 : static_cast<double>(random.below(14)) - 6.5);
}

double of_any_size(Random random, int64_t /*row*/, int64_t column) {
  constexpr std::array kSizes{0.0, 1e-9, 1e-6, 1e-4, 1e6, 1e9};
  return random.normal() * kSizes.at(column % kSizes.size());
}

double to_one_side(Random random, int64_t /*row*/, int64_t column) {
  return random.normal() + (column % 2 == 0 ? 6 : -6);
}

double seldom_finite(Random random, int64_t row, int64_t column) {
  constexpr std::array<double, 3> kOdd{NAN, INFINITY, -INFINITY};
  return column < 6 && row == 11 * column ? kOdd.at(column % 3) : random.normal();
}

std::vector<StateDesign> designs() {
  const Settings pace4 = grid_options(4, "symmetric", "key", 64);
  const Settings affine = grid_options(4, "affine", "key", 32);
  return {
      {.name = "pace-4",
       .fault = "groups lie along the wrong axis, or codes are made before the scale is rounded",
       .reason = "one random state of 128 × 128",
       .options = pace4,
       .shape = {1, 1, 128, 128}},
      {.name = "pace-4-8",
       .fault = "wide is ignored, or the zero point is",
       .reason = "the second of two affine heads has 8 bits",
       .options = affine,
       .wide = {2}},
      {"ties", "ties round away from zero, or a reciprocal stands in for the division",
       "all but the first row lie half way between two codes", pace4, on_a_tie},
      {"scale-range", "0/0 on an empty group, or a scale that is flushed to 0 or overflows",
       "columns run from all zero to 1e9", pace4, of_any_size},
      {"one-sided", "the affine range leaves out 0", "no group has both signs", affine,
       to_one_side},
      {"free-range", "free_range or fp32_scales is ignored", "no group has both signs",
       affine.with({{"free_range", true}, {"fp32_scales", true}}), to_one_side},
      {"non-finite", "a maximum passes over NaN", "six groups of each head hold NaN or infinity",
       affine, seldom_finite},
      {.name = "dsq",
       .fault = "a column's scale lacks its square root",
       .reason = "random states, with K ≠ V",
       .options = grid_options(4, "dsq", "key", 32)},
      {.name = "damp-8",
       .fault = "the rotation is left out, or wide rows are not kept in fp16",
       .reason = "a quarter of the rows are wide, and the rest rotated",
       .options = grid_options(8, "affine", "value", 16)
                      .with({{"rotate", true}, {"wide_bits", int64_t{16}}}),
       .wide = {2, 64}}};
}

Vector vector_of(const StateDesign& design) {
  Tensor state(DType::fp32, design.shape);
  const int64_t columns = state.extent(3);
  for (int64_t i = 0; i < state.size(); ++i)
    state.set(i,
              design.entry(Random(0)[design.name][i], i / columns % state.extent(2), i % columns));
  Call call{.inputs = {{"state", state}}, .options = design.options};
  if (!design.wide.empty()) {
    Tensor& wide = call.inputs["wide"] = Tensor(DType::boolean, design.wide);
    for (int64_t i = 1; i < wide.size(); i += 4) wide.set(i, 1);
  }
  return {"pace.quantize", design.name, design.fault, design.reason, {call}};
}

Vector symmetric_by_hand() {
  return {"pace.quantize",
          "hand-symmetric",
          "ties round away from zero, or an empty group gets the scale 0",
          "column 0 reaches 14, so its scale is 2, and 1, 3 and -5 are ties that go to the even "
          "codes 0, 2 and -2. Column 1 is empty, and gets the least scale",
          {{.inputs = {{"state", {DType::fp32, {1, 1, 4, 2}, {14, 0, 1, 0, 3, 0, -5, 0}}}},
            .options = grid_options(4, "symmetric", "key", 4)}},
          {{{"codes", {DType::int16, {1, 1, 4, 2}, {7, 0, 0, 0, 2, 0, -2, 0}}},
            {"scales", {DType::fp16, {1, 1, 1, 2}, {2, 0x1p-24}}},
            {"zero_points", {DType::int16, {1, 1, 1, 2}}},
            {"dequantized", {DType::fp64, {1, 1, 4, 2}, {14, 0, 0, 0, 4, 0, -4, 0}}}}}};
}

Vector affine_by_hand() {
  return {
      "pace.quantize",
      "hand-affine",
      "the range leaves out 0, or the zero point is ignored",
      "two bits span 3 steps. Row 0 runs from -1 to 2: the scale is 1 and the zero point 1. Row "
      "1 runs from 0, which it lacks, to 6: the scale is 2 and the zero point 0",
      {{.inputs = {{"state", {DType::fp32, {1, 1, 2, 4}, {-1, 0.5, 2, 1.5, 2, 4, 6, 3}}}},
        .options = grid_options(2, "affine", "value", 4)}},
      {{{"codes", {DType::int16, {1, 1, 2, 4}, {0, 1, 3, 3, 1, 2, 3, 2}}},
        {"scales", {DType::fp16, {1, 1, 2, 1}, {1, 2}}},
        {"zero_points", {DType::int16, {1, 1, 2, 1}, {1, 0}}},
        {"dequantized", {DType::fp64, {1, 1, 2, 4}, {-1, 0, 2, 2, 2, 4, 6, 4}}}}}};
}

Vector rotation_by_hand() {
  return {"pace.dequantize",
          "hand-rotation",
          "the rotation is left out, or is not normalised",
          "the rows stand for (4, 0, 0, 0) and (1, -1, 1, -1). The Hadamard matrix of order 4, "
          "halved, takes them to (2, 2, 2, 2) and (0, 2, 0, 0)",
          {{.inputs = {{"codes", {DType::int16, {1, 1, 2, 4}, {3, 1, 1, 1, 5, 1, 5, 1}}},
                       {"scales", {DType::fp16, {1, 1, 2, 1}, {2, 0.5}}},
                       {"zero_points", {DType::int16, {1, 1, 2, 1}, {1, 3}}}},
            .options = grid_options(4, "affine", "value", 4).with({{"rotate", true}})}},
          {{{"dequantized", {DType::fp64, {1, 1, 2, 4}, {2, 2, 2, 2, 0, 2, 0, 0}}}}}};
}

}  // namespace

Settings grid_options(int64_t bits, const char* grid, const char* axis, int64_t group) {
  return {
      {"bits", bits}, {"grid", std::string(grid)}, {"axis", std::string(axis)}, {"group", group}};
}

std::vector<Vector> pace_quantize_vectors() {
  std::vector<Vector> vectors{symmetric_by_hand(), affine_by_hand()};
  for (const StateDesign& design : designs()) vectors.push_back(vector_of(design));
  return vectors;
}

std::vector<Vector> pace_dequantize_vectors() {
  const std::map<std::string, std::string> faults{
      {"pace-4", "a code gets the scale of another group"},
      {"pace-4-8", "the zero point is ignored, or is subtracted after the scale"},
      {"scale-range", "a subnormal scale is read as 0, or the product is formed in fp16"},
      {"dsq", "a scale passes through bf16"},
      {"damp-8", "the rotation is not undone, or an fp16 row is read as codes"}};
  std::vector<Vector> vectors{rotation_by_hand()};
  for (const StateDesign& design : designs()) {
    if (!faults.contains(design.name)) continue;
    Vector& vector = vectors.emplace_back(vector_of(design));
    vector.op = "pace.dequantize";
    vector.fault = faults.at(design.name);
    TensorMap& inputs = vector.calls.front().inputs;
    inputs.merge(solve_pace_quantize(vector.calls).front());
    inputs.erase("state");
    inputs.erase("dequantized");
  }
  return vectors;
}

Results solve_pace_quantize(const Calls& calls) {
  return {pace::quantize(pace::StateProblem::to_quantize(calls.at(0).inputs, calls[0].options))};
}

Results solve_pace_dequantize(const Calls& calls) {
  return {
      pace::dequantize(pace::StateProblem::to_dequantize(calls.at(0).inputs, calls[0].options))};
}

}  // namespace assay::golden
