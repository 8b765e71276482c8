#include "assay/reference/ncp/training.h"

#include <set>

#include "assay/core/files.h"
#include "assay/core/testing.h"
#include "assay/reference/ncp/testing.h"

namespace assay::ncp {
namespace {

// U·diag(singular)·Vᵀ, where U and V are reflections.
Var with_singular_values(Tape& tape, int64_t rows, int64_t columns,
                         const std::vector<double>& singular) {
  Tensor diagonal(DType::fp64, {rows, columns});
  for (size_t i = 0; i < singular.size(); ++i) diagonal.set(i * (columns + 1), singular[i]);
  const auto reflected = [&](const Var& x) {
    const Var normal = tape.input(toy::normal({1, x.columns()}, 1), false);
    return x - 2 / value_of(sum(normal * normal)).get(0) * linear(x, normal) * normal;
  };
  return transposed(reflected(transposed(reflected(tape.input(diagonal, false)))));
}

TEST(Muon, MapsEachSingularValueByTheScalarQuintic) {
  const std::vector<double> singular{12, 4, 3, 0};
  std::vector<double> mapped = singular;
  for (double& s : mapped) {
    s /= 13 + 1e-7;
    for (int step = 0; step < 5; ++step) s *= 3.4445 - 4.7750 * s * s + 2.0315 * s * s * s * s;
  }
  const std::unique_ptr<Tape> tape = fp64_tape();
  for (const auto& [rows, columns] : {std::pair(4, 7), {7, 4}}) {
    EXPECT_LT(
        toy::distance(value_of(orthogonalize(with_singular_values(*tape, rows, columns, singular))),
                      value_of(with_singular_values(*tape, rows, columns, mapped))),
        1e-12);
  }
}

TEST(AdamW, TakesStepsOfTheRateOnAConstantGradient) {
  const std::unique_ptr<Tape> tape = fp64_tape();
  const auto number = [&](double x) { return tape->input(Tensor(DType::fp64, {}, {x}), false); };
  AdamW::State state{number(2), number(0), number(0)};
  double expected = 2;
  for (int64_t step = 1; step <= 5; ++step) {
    state = AdamW{}.step(state, number(-30), 0.5, step);
    expected = 0.95 * expected + 0.5;
    EXPECT_NEAR(value_of(state.weight).get(0), expected, 1e-8);
  }
}

TEST(Schedule, WarmsUpAndThenFollowsACosine) {
  const Schedule schedule{.steps = 5000};
  EXPECT_DOUBLE_EQ(schedule.rate(1000), 3e-5);
  EXPECT_DOUBLE_EQ(schedule.rate(2000), 6e-5);
  EXPECT_DOUBLE_EQ(schedule.rate(3000), 6e-6 + 0.75 * 5.4e-5);
  EXPECT_DOUBLE_EQ(schedule.rate(5000), 6e-6);
}

// Passages of a licence, as bytes.
Batch passages(const std::string& licence, int64_t draw, int64_t count) {
  constexpr int64_t kLength = 32;
  const std::string text = read_text("/usr/share/common-licenses/" + licence);
  Batch batch{.cu_seqlens = {0}};
  for (int64_t i = 0; i < count; ++i) {
    const int64_t first = Random(draw)[i].below(std::ssize(text) - kLength);
    for (const char byte : text.substr(first, kLength)) batch.tokens.push_back(byte & 0x7f);
    batch.cu_seqlens.push_back(std::ssize(batch.tokens));
  }
  return batch;
}

Model trained(const Model& model, const std::string& licence, Adaptation adaptation,
              int64_t steps) {
  Trainer trainer(model, {.schedule = {.steps = steps, .warm_up = 3, .peak = 0.02, .floor = 0.002},
                          .adaptation = adaptation});
  for (int64_t step = 0; step < steps; ++step) trainer.step({passages(licence, step, 6)});
  return trainer.model();
}

double loss_on(const Model& model, const std::string& licence, const std::string& loss) {
  return evaluate(model, {passages(licence, -1, 24)}).outputs.at(loss).get(0);
}

class Training : public testing::Test {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists("/usr/share/common-licenses/GPL-3")) GTEST_SKIP() << "no text";
  }

  static Model untrained() {
    return toy::model(toy::recipe("released")
                          .with({{"vocabulary", int64_t{128}},
                                 {"width", int64_t{16}},
                                 {"ffn_width", int64_t{32}},
                                 {"encoder_layers", int64_t{2}},
                                 {"concept_layers", int64_t{1}},
                                 {"decoder_layers", int64_t{1}},
                                 {"codewords", int64_t{8}}}),
                      Draw::training);
  }
  static const Model& pretrained() {
    static const Model model = trained(untrained(), "GPL-3", Adaptation::full, 200);
    return model;
  }
  static std::set<Group> groups_changed(const Model& before, const Model& after) {
    std::set<Group> changed;
    for (const Parameter& p : parameters_of(before.config)) {
      if (!same_bits(before.weights.at(p.name), after.weights.at(p.name))) changed.insert(p.group);
    }
    return changed;
  }
};

TEST_F(Training, BeatsTheBestContextFreeModelOnOtherText) {
  const Integers tokens = passages("Apache-2.0", -1, 24).tokens;
  double entropy = 0;
  for (const int64_t token : tokens) {
    const auto all = static_cast<double>(tokens.size());
    entropy -= std::log(static_cast<double>(std::ranges::count(tokens, token)) / all) / all;
  }
  RecordProperty("entropy", fmt::format("{:.2f}", entropy));
  for (const char* loss : {"ntp", "ncp", "vq"}) {
    const double before = loss_on(untrained(), "Apache-2.0", loss);
    const double after = loss_on(pretrained(), "Apache-2.0", loss);
    RecordProperty(loss, fmt::format("{:.2f} to {:.2f}", before, after));
    EXPECT_LT(after, before) << loss;
  }
  EXPECT_LT(loss_on(pretrained(), "Apache-2.0", "ntp"), entropy);
}

TEST_F(Training, VqAdaptationChangesOnlyCodebooksAndHeads) {
  const Model adapted = trained(pretrained(), "BSD", Adaptation::vq, 15);
  EXPECT_THAT(groups_changed(pretrained(), adapted),
              testing::ElementsAre(Group::codebook, Group::concept_head));
  EXPECT_LT(loss_on(adapted, "BSD", "total"), loss_on(pretrained(), "BSD", "total"));
}

TEST_F(Training, LoraStartsAsTheSameModelAndChangesOnlyItsAdapters) {
  const Model start = with_lora(pretrained(), 2, 0);
  EXPECT_EQ(loss_on(start, "BSD", "total"), loss_on(pretrained(), "BSD", "total"));
  const Model adapted = trained(start, "BSD", Adaptation::lora, 15);
  EXPECT_THAT(groups_changed(start, adapted), testing::ElementsAre(Group::adapter));
  EXPECT_LT(loss_on(adapted, "BSD", "total"), loss_on(start, "BSD", "total"));
  EXPECT_REJECTED(trained(pretrained(), "BSD", Adaptation::lora, 1), "lora_rank is 0");
}

}  // namespace
}  // namespace assay::ncp
