#include <rapidcheck.h>

#include <cmath>
#include <numbers>

#include "assay/core/testing.h"
#include "assay/properties/catalogue.h"
#include "assay/properties/delta/facts.h"
#include "assay/properties/delta/programs.h"
#include "assay/properties/delta/words.h"
#include "assay/properties/engine/check.h"
#include "assay/reference/delta/theory/spectrum.h"
#include "assay/reference/delta/theory/tasks.h"
#include "assay/report/text.h"

namespace assay::delta {
namespace {

TEST(Facts, HoldForTheReferenceAndForAKernel) {
  const Target target = make_target(load_kernels("delta-prefill-cpu-chunked").front());
  for (const Subject& subject : {Subject::reference(), Subject::kernel(target)}) {
    for (const auto& fact : facts())
      EXPECT_TRUE(rc::check(fact.first, [&] { fact.second(subject); }));
  }
}

Tensor square(const std::vector<double>& values) { return {DType::fp64, {2, 2}, values}; }

// Its spectral radius is 1, and its powers are [[1, n], [0, 1]].
TEST(Counterexamples, TheNormCheckRejectsAShear) {
  EXPECT_TRUE(rc::check([] {
    const double power = *rc::gen::inRange(1, 1000);
    RC_ASSERT(singular_values(square({1, power, 0, 1})).front() > power);
    RC_ASSERT(!cannot_expand(square({1, power, 0, 1})));
  }));
}

TEST(Counterexamples, TheNormCheckRejectsTheFactorsOfRwkv7) {
  constexpr double kOff = -std::numbers::sqrt3 / 4;
  EXPECT_FALSE(cannot_expand(square({1, kOff, 0, 0.75})));
  EXPECT_FALSE(cannot_expand(square({0.75, 0, kOff, 1})));
  // Each has eigenvalues 1 and ¾. Their product has this trace and determinant.
  const double trace = 0.75 + kOff * kOff + 0.75;
  const double determinant = 0.75 * 0.75;
  EXPECT_DOUBLE_EQ(trace / 2 + std::sqrt(trace * trace / 4 - determinant),
                   (27 + std::sqrt(153)) / 32);
}

// I − 2 k kᵀ diag(e_0) with k = (e_0 − e_1)/√2 takes a row vector (x, y) to (y, y).
TEST(Counterexamples, CopyingARowExpandsAndNoDeltaFactorDoes) {
  EXPECT_FALSE(cannot_expand(square({0, 0, 1, 1})));
  EXPECT_TRUE(rc::check([] {
    const double angle = *rc::gen::inRange(0, 360) * std::numbers::pi / 180;
    const double beta = *rc::gen::inRange(0, 201) / 100.0;
    const double c = std::cos(angle);
    const double s = std::sin(angle);
    RC_ASSERT(
        cannot_expand(square({1 - beta * c * c, -beta * c * s, -beta * c * s, 1 - beta * s * s})));
  }));
}

TEST(EffectiveRank, CountsEqualSingularValues) {
  EXPECT_DOUBLE_EQ(effective_rank(Tensor(DType::fp32, {2, 3}, {0, 5, 0, 3, 0, 4})), 2);
  EXPECT_DOUBLE_EQ(effective_rank(square({3, 0, 0, 1})), 4 / std::pow(3, 0.75));
  EXPECT_EQ(effective_rank(square({0, 0, 0, 0})), 0);
  EXPECT_REJECTED(effective_rank(square({0, NAN, 0, 0})), "not finite");
}

// Returns the number of layers.
int expect_right(const Construction& construction, int64_t length) {
  int layers = 0;
  const Integers word = random_word(Random(length), construction.symbols, length);
  const Integers decoded = construction.run(word, [&](const Program& program) {
    ++layers;
    for (const Step& step : program.steps)
      EXPECT_LE(std::ssize(step.updates), construction.updates);
    return reference_solver()(program);
  });
  EXPECT_EQ(decoded, construction.answers(word));
  return layers;
}

TEST(Constructions, EachFamilysFollowsALongWordOnTheReference) {
  for (const Family& family : word_families()) expect_right(construction_of(family.name), 4096);
}

TEST(Constructions, TakeTheUpdatesAndLayersThatTheoryGives) {
  EXPECT_EQ(by_swaps(5).updates, 4);
  EXPECT_EQ(parity().updates, 1);
  for (const Construction& rotations :
       {cyclic_rotations(60), cube_rotations(), dodecahedron_rotations()}) {
    EXPECT_EQ(rotations.updates, 2);
    EXPECT_EQ(expect_right(rotations, 500), 1);
  }
  for (const int64_t degree : {2, 3, 4, 5}) {
    EXPECT_EQ(expect_right(by_depth(degree, 1), 300), 4);
    EXPECT_EQ(expect_right(by_depth(degree, 2), 300), 3);
    EXPECT_EQ(expect_right(by_depth(degree, 3), 300), 3);
  }
}

// Switch on, count twice, switch off, count in vain, and clear. The counter is the second digit.
TEST(Constructions, ACascadeFollowsItsAutomata) {
  EXPECT_THAT(construction_of("words-cascade").run({1, 2, 2, 0, 2, 3}, reference_solver()),
              testing::ElementsAre(1, 3, 5, 4, 4, 0));
  const auto merges = [](int64_t, const Integers&) { return Integers{0, 0, 1}; };
  EXPECT_REJECTED(cascade(1, {{3, 0, merges}}).run({0}, reference_solver()),
                  "[0, 0, 1] is no permutation or reset");
}

// In bf16 the dodecahedron's mirrors are slightly off, so even exact arithmetic drifts.
TEST(Words, TheReportSaysWhereAKernelFirstGoesWrong) {
  const Target target = make_target(load_kernels("delta-prefill-cpu-recurrent").front(),
                                    R"({"domain": {"l2norm": false}})");
  const Report report = check(target, {.families = {"words-s5-exact", "words-a5"}, .huge = true});
  EXPECT_EQ(report.status(true), Status::passed);
  EXPECT_EQ(report.families[0].longest_word, 65536);
  EXPECT_EQ(report.families[0].first_wrong_length, 0);
  EXPECT_GT(report.families[1].first_wrong_length, 128);
  EXPECT_THAT(to_text(report, {.verbose = true}),
              testing::AllOf(testing::HasSubstr("right to length 65536"),
                             testing::HasSubstr("first wrong at length")));
}

}  // namespace
}  // namespace assay::delta
