#include "assay/drift/study.h"

#include "assay/core/files.h"
#include "assay/core/scratch_folder.h"
#include "assay/drift/findings.h"
#include "assay/drift/head_choice.h"
#include "assay/drift/testing.h"

namespace assay::pace::drift {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class StudyTest : public ::testing::Test {
 protected:
  double drift_with(const HeadChoice& heads, const Capture& on) {
    write_text(plan.heads, head_choice_to_json(heads));
    return study_drift(on, plan).schemes.at(0).drift.frobenius;
  }

  ScratchFolder folder;
  Synthetic model{.tokens = 64};
  Capture capture = model.capture(2);
  StudyPlan plan{.schemes = {Scheme::parse("pace-4-8")}, .heads = folder / "heads.json"};
  HeadChoice choice = calibrate(model.capture(2, 1), plan.schemes[0]);
};

TEST_F(StudyTest, UsesTheHeadsOfTheFile) {
  EXPECT_THAT(choice.layers.at(1).wide_heads, ElementsAre(2));
  const double calibrated = drift_with(choice, capture);
  const DriftStudy self_ranked = study_drift(capture, {.schemes = plan.schemes});
  EXPECT_EQ(calibrated, self_ranked.schemes[0].drift.frobenius);
  EXPECT_THAT(self_ranked.notes, ElementsAre(HasSubstr("ranked on this same capture")));
  for (LayerChoice& layer : choice.layers) layer.wide_heads = {0};
  EXPECT_GT(drift_with(choice, capture), calibrated);
  for (LayerChoice& layer : choice.layers) layer.wide_heads = {0, 1};
  EXPECT_REJECTED(drift_with(choice, capture), "no scheme takes them");
}

TEST_F(StudyTest, RefusesAnotherModel) {
  EXPECT_REJECTED(drift_with(choice, model.capture(3)), "another model: layers is 2, not 3");
  std::ranges::reverse(model.log_gates);
  EXPECT_REJECTED(drift_with(choice, model.capture(2)), "another model of the same shape");
  plan.ignore_gates = true;
  EXPECT_GT(drift_with(choice, model.capture(2)), 0);
}

TEST_F(StudyTest, RanksOnTheCalibrationCapture) {
  const double own = drift_with(choice, capture);
  std::ranges::reverse(model.log_gates);
  StudyPlan other{.schemes = plan.schemes, .calibration = model.capture(2)};
  EXPECT_REJECTED(study_drift(capture, other), "another model");
  other.ignore_gates = true;
  const DriftStudy study = study_drift(capture, other);
  EXPECT_GT(study.schemes[0].drift.frobenius, own);
  EXPECT_TRUE(study.notes.empty());
}

TEST_F(StudyTest, AHeadChoiceSurvivesItsFile) {
  choice.model_name = "tiny";
  const std::string text = head_choice_to_json(choice);
  write_text(plan.heads, text);
  EXPECT_EQ(head_choice_to_json(read_head_choice(plan.heads)), text);
  EXPECT_REJECTED(wide_heads_for(plan.heads, {{"name", std::string("huge")}}),
                  "heads.json: it was made for another model: name is tiny, not huge");

  const auto read_with = [&](const std::string& before, const std::string& after) {
    write_text(plan.heads, std::string(text).replace(text.find(before), before.size(), after));
    read_head_choice(plan.heads);
  };
  EXPECT_REJECTED(read_with(R"("version": 1)", R"("version": 2)"), "format version 2");
  EXPECT_REJECTED(read_with("assay-head-choice", "assay-report"), "no head choice");
  EXPECT_REJECTED(read_with(R"("layers": 2)", R"("layers": 3)"), "'layers' has 2 entries");
  EXPECT_REJECTED(read_with("log_decay", "decay"), "layer 0: 'log_decay' is missing");
  const std::string list = R"("wide_heads": [)";
  EXPECT_REJECTED(read_with(list, list + "4,"), "different heads from 0 to 3");
  EXPECT_REJECTED(read_with(list, list + "2,"), "different heads");
  EXPECT_REJECTED(read_with(list, list + "1,"), "layer 1: it has 1 wide heads, but layer 0 has 2");
}

TEST(Study, LeavesOutAUsualSchemeThatDoesNotFitButNotOneThatIsAskedFor) {
  const Capture capture = Synthetic{.tokens = 8, .key_dim = 32}.capture();
  const DriftStudy study = study_drift(capture, {});
  EXPECT_EQ(study.schemes.size(), Scheme::usual().size() - 1);
  EXPECT_THAT(study.notes, Contains(HasSubstr("left out scheme pace-4: the group size 64")));
  EXPECT_REJECTED(study_drift(capture, {.schemes = {Scheme::parse("pace-4")}}), "does not divide");
  EXPECT_REJECTED(study_drift(Synthetic{.key_dim = 24, .value_dim = 24}.capture(), {}),
                  "does not divide");
  EXPECT_REJECTED(study_drift(capture, {.prompt = 8}), "leaves none to decode");
  EXPECT_REJECTED(calibrate(capture, Scheme::parse("int4")), "no wide heads");
}

TEST(Findings, AreJudgedByEachMeasureAndNeedAllTheirSchemes) {
  const auto result = [](const char* text, const Drift& drift) {
    return SchemeResult{
        .parts = Scheme::parse(text).parts(), .drift = drift, .by_layer = {drift, {}, drift}};
  };
  const std::vector<PaperFinding> findings = findings_among(
      {result("dsq", {1, 2, 2}), result("int4:group=64", {2, 1, 2}), result("int4", {})});
  ASSERT_EQ(findings.size(), 1);
  EXPECT_EQ(findings[0].claim, "pace-4 beats dsq");
  EXPECT_FALSE(findings[0].frobenius.holds);
  EXPECT_EQ(findings[0].frobenius.layers, 0);
  EXPECT_TRUE(findings[0].column.holds);
  EXPECT_EQ(findings[0].column.layers, 2);
  EXPECT_FALSE(findings[0].output.holds);
}

}  // namespace
}  // namespace assay::pace::drift
