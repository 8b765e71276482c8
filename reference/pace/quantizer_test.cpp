#include "assay/reference/pace/quantizer.h"

#include <rapidcheck.h>

#include <cmath>

#include "assay/core/dtype.h"
#include "assay/core/random.h"
#include "assay/core/testing.h"

namespace assay::pace {
namespace {

using Floats = std::vector<float>;
using ::testing::Each;
using ::testing::ElementsAre;

constexpr Quantizer kAffine{.grid = Grid::affine};
constexpr StateShape kShape{16, 32};

struct Group {
  explicit Group(const Floats& x, const Quantizer& quantizer = {}) : codes(x.size()) {
    const GroupScale found = quantize_group(x, quantizer, codes);
    scale = found.scale;
    zero_point = found.zero_point;
  }

  std::vector<int16_t> codes;
  float scale;
  float zero_point;
};

TEST(Quantizer, SymmetricTiesRoundToEven) {
  const Group group({-14, 1, 3, 5, -1, -3, 13, 2.1F});
  EXPECT_EQ(group.scale, 2);
  EXPECT_THAT(group.codes, ElementsAre(-7, 0, 2, 2, 0, -2, 6, 1));
}

TEST(Quantizer, AffineAddsTheZeroPointAfterTheRounding) {
  const Group group({-3, 12, 0, 0.5, 1.5}, kAffine);
  EXPECT_EQ(group.scale, 1);
  EXPECT_EQ(group.zero_point, 3);
  EXPECT_THAT(group.codes, ElementsAre(0, 15, 3, 3, 5));
  // 3.5 and 11.5 both round up, and the sum is clamped.
  EXPECT_THAT(Group({-3.5, 11.5}, kAffine).codes, ElementsAre(0, 15));
  EXPECT_EQ(Group({-2.5, 12.5}, kAffine).zero_point, 2);
}

TEST(Quantizer, AnAffineRangeHoldsZeroUnlessItIsFree) {
  EXPECT_THAT(Group({15, 30}, kAffine).codes, ElementsAre(8, 15));
  EXPECT_EQ(Group({-15, -30}, kAffine).zero_point, 15);
  const Group free({15, 30}, {.grid = Grid::affine, .free_range = true});
  EXPECT_EQ(free.scale, 1);
  EXPECT_EQ(free.zero_point, -15);
  EXPECT_THAT(free.codes, ElementsAre(0, 15));
}

TEST(Quantizer, TheScaleIsRoundedBeforeTheCodes) {
  // The exact scale is a tie in fp16, and the second entry is just under 1.5 of it.
  const Floats x{7 * (1 + 0x1p-11F), 1.5F + 0x1p-12F};
  EXPECT_EQ(Group(x).scale, 1);
  EXPECT_THAT(Group(x).codes, ElementsAre(7, 2));
  EXPECT_THAT(Group(x, {.fp32_scales = true}).codes, ElementsAre(7, 1));
}

TEST(Quantizer, ScalesStayWithinHalfPrecision) {
  const Group subnormal({10 * 0x1p-24F, 3 * 0x1p-24F});
  EXPECT_EQ(subnormal.scale, 0x1p-24F);
  EXPECT_THAT(subnormal.codes, ElementsAre(7, 3));
  EXPECT_EQ(Group({17.5F * 0x1p-24F}).scale, 0x1p-23F);
  EXPECT_EQ(Group({1e-30F}).scale, 0x1p-24F);
  EXPECT_EQ(Group({0, 0}).scale, 0x1p-24F);
  const Group capped({-1e9F, 131008});
  EXPECT_EQ(capped.scale, 65504);
  EXPECT_THAT(capped.codes, ElementsAre(-7, 2));
  // The range overflows fp32.
  EXPECT_EQ(Group({-3e38F, 3e38F}, kAffine).scale, 65504);
}

TEST(Quantizer, ANonFiniteEntrySpoilsOnlyItsGroup) {
  for (const float bad : {NAN, -NAN, INFINITY, -INFINITY}) {
    for (const Grid grid : {Grid::symmetric, Grid::affine}) {
      for (const Axis axis : {Axis::key, Axis::value}) {
        const Quantizer quantizer{.bits = 2, .group = 2, .axis = axis, .grid = grid};
        const QuantizedState found = quantize(Floats{bad, 3, 3, 3}, {2, 2}, quantizer);
        const auto top = static_cast<int16_t>(quantizer.largest_code());
        EXPECT_TRUE(std::isnan(found.scales[0]));
        EXPECT_EQ(found.scales[1] * top, 3);
        EXPECT_THAT(found.zero_points, Each(0));
        EXPECT_THAT(found.codes,
                    ElementsAre(0, axis == Axis::key ? top : 0, axis == Axis::key ? 0 : top, top));
      }
    }
  }
}

TEST(Quantizer, DsqByHand) {
  // The columns' mean sizes are 4 and 16, so c = (2, 4) and r = (3.5, 7.5).
  const Quantizer dsq{.grid = Grid::dsq};
  const QuantizedState found = quantize(Floats{7, -2, 1, 30}, {2, 2}, dsq);
  EXPECT_THAT(found.scales, ElementsAre(3.5, 7.5, 2, 4));
  EXPECT_THAT(found.codes, ElementsAre(7, -1, 0, 7));
  EXPECT_THAT(dequantize(found, {2, 2}, dsq), ElementsAre(7, -2, 0, 30));
  EXPECT_THAT(dequantize(quantize(Floats(4), {2, 2}, dsq), {2, 2}, dsq), Each(0));
}

TEST(Quantizer, ARotationSpreadsAnOutlier) {
  const Quantizer quantizer{.group = 4, .rotate = true};
  const Floats state{0, 14, 0, 0};
  const QuantizedState found = quantize(state, {4, 1}, quantizer);
  EXPECT_THAT(found.codes, ElementsAre(7, -7, 7, -7));
  EXPECT_EQ(dequantize(found, {4, 1}, quantizer), state);
}

TEST(Quantizer, RowsMayHaveWidthsOfTheirOwn) {
  const Quantizer quantizer{.group = 2, .axis = Axis::value};
  const std::vector<int> bits{4, kHalfRow, 8};
  const QuantizedState found =
      quantize(Floats{7, 0.4F, 2049, 0.25, 127, 1}, {3, 2}, quantizer, bits);
  EXPECT_THAT(dequantize(found, {3, 2}, quantizer, bits), ElementsAre(7, 0, 2048, 0.25, 127, 1));

  const Quantizer rotating{.group = 2, .axis = Axis::value, .rotate = true};
  const std::vector<int> half{kHalfRow};
  EXPECT_THAT(dequantize(quantize(Floats{3, 1}, {1, 2}, rotating, half), {1, 2}, rotating, half),
              ElementsAre(3, 1));
}

TEST(Quantizer, SaysWhatIsWrongWithItsOptions) {
  EXPECT_REJECTED(Quantizer::parse({{"bits", int64_t{1}}}), "bits is 1");
  EXPECT_REJECTED(Quantizer::parse({{"group", int64_t{0}}}), "group is 0");
  EXPECT_REJECTED(Quantizer::parse({{"axis", std::string("row")}}), "key or value, not 'row'");
  EXPECT_REJECTED(Quantizer::parse({{"free_range", true}}), "needs the affine grid");
  EXPECT_REJECTED(Quantizer{}.require_fit({96, 64}),
                  "64 does not divide the key axis, which has 96");
  EXPECT_REJECTED((Quantizer{.group = 32, .rotate = true}.require_fit({96, 64})), "power of two");
  EXPECT_EQ(Quantizer::parse(kAffine.options()), kAffine);
}

// --- The facts

int any_in(int first, int last) { return *rc::gen::resize(100, rc::gen::inRange(first, last + 1)); }

// On a plain grid.
Quantizer any_quantizer() {
  return {.bits = any_in(2, 8),
          .group = 1 << any_in(0, 4),
          .axis = static_cast<Axis>(any_in(0, 1)),
          .grid = static_cast<Grid>(any_in(0, 1))};
}

// Sizes go from about 2^`least` to 2^`most`. Some states lie to one side of 0.
Floats any_state(int least = -30, int most = 26) {
  const Random random(any_in(0, 1 << 30));
  const int exponent = any_in(least, most);
  const int offset = 2 * any_in(-2, 2);
  Floats state(kShape.size());
  for (int64_t i = 0; i < kShape.size(); ++i)
    state[i] = static_cast<float>(std::ldexp(random[i].normal() + offset, exponent));
  return state;
}

Floats stored(const Floats& state, const Quantizer& quantizer, const StateShape& shape = kShape) {
  return dequantize(quantize(state, shape, quantizer), shape, quantizer);
}

Floats transposed(const Floats& state, const StateShape& shape) {
  Floats result(state.size());
  for (int64_t i = 0; i < shape.size(); ++i)
    result[i % shape.value_dim * shape.key_dim + i / shape.value_dim] = state[i];
  return result;
}

TEST(QuantizerFacts, TheErrorIsHalfAStepPlusWhatTheScaleLost) {
  EXPECT_TRUE(rc::check([] {
    const Quantizer quantizer = any_quantizer();
    const Floats state = any_state();
    const QuantizedState found = quantize(state, kShape, quantizer);
    const Floats back = dequantize(found, kShape, quantizer);
    std::vector<double> lows(found.scales.size());
    std::vector<double> highs(found.scales.size());
    const auto group_of = [&](int64_t i) {
      return quantizer.group_of(kShape, i / kShape.value_dim, i % kShape.value_dim);
    };
    for (int64_t i = 0; i < kShape.size(); ++i) {
      lows[group_of(i)] = std::min<double>(lows[group_of(i)], state[i]);
      highs[group_of(i)] = std::max<double>(highs[group_of(i)], state[i]);
    }
    for (int64_t i = 0; i < kShape.size(); ++i) {
      const int64_t group = group_of(i);
      const double scale = found.scales[group];
      const double range = quantizer.grid == Grid::affine ? highs[group] - lows[group]
                                                          : std::max(highs[group], -lows[group]);
      const double lost = std::max(0.0, range - quantizer.largest_code() * scale);
      const double division = range * unit_roundoff(DType::fp32);
      RC_ASSERT(std::abs(static_cast<double>(back[i]) - state[i]) <= scale / 2 + lost + division);
    }
  }));
}

TEST(QuantizerFacts, QuantizingTwiceChangesNothingOnTheSymmetricGrid) {
  EXPECT_TRUE(rc::check([] {
    Quantizer quantizer = any_quantizer();
    quantizer.grid = Grid::symmetric;
    const QuantizedState once = quantize(any_state(2, 12), kShape, quantizer);
    RC_PRE(std::ranges::min(once.scales) >= 0x1p-14F);
    const QuantizedState twice = quantize(dequantize(once, kShape, quantizer), kShape, quantizer);
    RC_ASSERT(twice.codes == once.codes);
    RC_ASSERT(twice.scales == once.scales);
  }));
}

TEST(QuantizerFacts, ZerosStayZero) {
  EXPECT_TRUE(rc::check([] {
    const Quantizer quantizer = any_quantizer();
    Floats state = any_state();
    const int zeros = any_in(1, static_cast<int>(kShape.size()));
    std::fill_n(state.begin(), zeros, 0);
    const Floats back = stored(state, quantizer);
    RC_ASSERT(Floats(back.begin(), back.begin() + zeros) == Floats(zeros));
  }));
}

TEST(QuantizerFacts, AColumnNeverAffectsAnother) {
  EXPECT_TRUE(rc::check([] {
    Quantizer quantizer = any_quantizer();
    quantizer.axis = Axis::key;
    quantizer.rotate = any_in(0, 1) == 1;
    const Floats state = any_state();
    const int column = any_in(0, static_cast<int>(kShape.value_dim) - 1);
    Floats other = any_state();
    other[(column + 1) % kShape.value_dim] = NAN;
    for (int64_t i = column; i < kShape.size(); i += kShape.value_dim) other[i] = state[i];
    const Floats a = stored(state, quantizer);
    const Floats b = stored(other, quantizer);
    for (int64_t i = column; i < kShape.size(); i += kShape.value_dim) RC_ASSERT(a[i] == b[i]);
  }));
}

TEST(QuantizerFacts, OneAxisIsTheOtherOfTheTranspose) {
  EXPECT_TRUE(rc::check([] {
    Quantizer key = any_quantizer();
    key.axis = Axis::key;
    key.rotate = any_in(0, 1) == 1;
    Quantizer value = key;
    value.axis = Axis::value;
    const Floats state = any_state();
    RC_ASSERT(transposed(stored(state, key), kShape) ==
              stored(transposed(state, kShape), value, {kShape.value_dim, kShape.key_dim}));
  }));
}

TEST(QuantizerFacts, RotatingIsHadamardBeforeAndAfter) {
  EXPECT_TRUE(rc::check([] {
    Quantizer quantizer = any_quantizer();
    quantizer.axis = Axis::value;
    const StateShape shape{4, 128};
    const auto rotated = [&](Floats state) {
      for (int64_t first = 0; first < shape.size(); first += shape.value_dim)
        hadamard(std::span(state).subspan(first, 128), static_cast<float>(1 / std::sqrt(128.0)));
      return state;
    };
    const Floats state = any_state();
    const Floats expected = rotated(stored(rotated(state), quantizer, shape));
    quantizer.rotate = true;
    RC_ASSERT(stored(state, quantizer, shape) == expected);
  }));
}

}  // namespace
}  // namespace assay::pace
