#include "assay/properties/engine/length_sweep.h"

namespace assay {

LengthSweep sweep_lengths(const Tester& tester, const Recipe& recipe, int64_t longest) {
  constexpr int64_t kShortest = 1024;
  constexpr int64_t kGrowth = 8;
  const Family& family = *tester.target().operation().family(recipe.family);
  LengthSweep sweep;
  Case last{.recipe = recipe, .generated = false};
  const Verdict verdict = verdict_of([&] {
    for (int64_t length = kShortest; length <= longest && sweep.lengths.first_wrong == 0;
         length *= kGrowth) {
      sweep.lengths = family.try_length(recipe, length, [&](const Call& call) {
        last.calls = {call};
        return tester.run(tester.job_for(last)).front();
      });
    }
    return Verdict{};
  });
  if (verdict.outcome == Outcome::failed) sweep.failing = {last, verdict.finding};
  return sweep;
}

}  // namespace assay
