// The family `many-rows`, at a mark that a CPU reaches quickly.
#include <gmock/gmock.h>

#include <algorithm>
#include <set>

#include "assay/core/strided_view.h"
#include "assay/fuzz/suite.h"
#include "assay/properties/catalogue.h"
#include "assay/properties/engine/draw.h"
#include "assay/properties/engine/repeater.h"
#include "assay/properties/engine/tester.h"

namespace assay::fuzz {
namespace {

using testing::HasSubstr;

constexpr int64_t kMark = 1 << 17;

Verdict verdict_on(const Target& target) {
  const RecipeSource source(target.declaration, {.huge = true});
  Recipe recipe = source.draw(*target.operation().family("many-rows"), 0).recipe.value_or(Recipe{});
  recipe.knobs.set(kRepeatedPast, kMark);
  LocalRunner runner(target);
  return Tester(target, runner).test({recipe, target.operation().generate(recipe)});
}

// The sound kernel of an operation, and then `harm` on a call that has passed the mark.
Verdict with_harm(const std::string& op, const std::function<void(const assay_call&)>& harm) {
  const Suite& suite =
      *std::ranges::find(suites(), op, [](const Suite& of) { return of.operation->name; });
  Target target = make_target(suite.sound(suite.precision));
  std::pair context{target.kernel.functions, harm};
  target.kernel.functions.context = &context;
  target.kernel.functions.run = [](void* pointer, const assay_call* call) {
    const auto& [sound, then] = *static_cast<decltype(context)*>(pointer);
    const assay_status status = sound.run(sound.context, call);
    const auto is_past = [](const assay_tensor& x) {
      return x.rank > 0 && x.shape[0] * x.strides[0] > kMark;
    };
    if (std::ranges::any_of(std::span(call->tensors, call->tensor_count), is_past)) then(*call);
    return status;
  };
  return verdict_on(target);
}

auto change(const char* name, int64_t first, int64_t count, double factor) {
  return [=](const assay_call& call) {
    const StridedView tensor(call, name);
    for (int64_t i = first; i < first + count; ++i)
      tensor.store(i, static_cast<float>(factor * tensor.load(i)));
  };
}

TEST(ManyRows, EverySoundKernelPasses) {
  std::set<std::string> not_repeated;
  for (const Suite& suite : suites()) {
    if (suite.operation->family("many-rows") == nullptr) continue;
    const Verdict verdict = verdict_on(make_target(suite.sound(suite.precision)));
    if (!verdict.applies) not_repeated.insert(suite.operation->name + ": " + verdict.reason);
    EXPECT_TRUE(verdict.holds() || !verdict.applies)
        << suite.operation->name << ": " << verdict.finding.summary << verdict.reason;
  }
  EXPECT_THAT(not_repeated, testing::ElementsAre(HasSubstr("ncp.muon")));
}

TEST(ManyRows, FindsAFaultInAnyRepeatAndInASum) {
  for (const auto& [op, tensor, first, count] :
       std::vector<std::tuple<const char*, const char*, int64_t, int64_t>>{
           {"ncp.rms_norm", "out", kMark, 64},
           {"ncp.swiglu_backward", "d_up", kMark / 2, 64},
           {"ncp.rms_norm_backward", "d_weight", 0, 64},
           {"ncp.cross_entropy", "loss", 0, 1},
           {"delta.conv", "out", kMark / 3, 64},
           {"delta.prefill", "o", kMark, 64}}) {
    const Verdict verdict = with_harm(op, change(tensor, first, count, 0.5));
    EXPECT_EQ(verdict.finding.check, kRepeated) << op;
    EXPECT_EQ(verdict.finding.tensor, tensor) << op;
  }
}

TEST(ManyRows, FindsAWriteToAnyRepeatOfAnInput) {
  EXPECT_THAT(with_harm("ncp.rms_norm", change("x", kMark / 2, 1, -1)).finding.summary,
              HasSubstr("changed its input x"));
}

TEST(ManyRows, NamesTheSizeThatItJudged) {
  const Verdict verdict = with_harm("ncp.rms_norm", [](const assay_call&) {});
  EXPECT_EQ(verdict.outcome, Outcome::passed);
  EXPECT_GT(verdict.traits.integer("tokens") * verdict.traits.integer("width"), kMark);
}

}  // namespace
}  // namespace assay::fuzz
