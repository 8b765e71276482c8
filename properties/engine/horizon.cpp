#include "assay/properties/engine/horizon.h"

namespace assay {

HorizonSearch seek_horizon(const Examiner& examiner, const Recipe& recipe, int64_t most_tokens) {
  constexpr int64_t kShortest = 1024;
  constexpr int64_t kGrowth = 8;
  const Family& family = *examiner.target().contract().family(recipe.family);
  HorizonSearch search;
  Case last{.recipe = recipe, .generated = false};
  const Verdict verdict = verdict_of([&] {
    for (int64_t tokens = kShortest; tokens <= most_tokens && search.horizon.first_wrong == 0;
         tokens *= kGrowth) {
      search.horizon = family.follow(recipe, tokens, [&](const Call& call) {
        last.calls = {call};
        return examiner.run(examiner.job_for(last)).front();
      });
    }
    return Verdict{};
  });
  if (verdict.outcome == Outcome::failed) search.failing = {last, verdict.finding};
  return search;
}

}  // namespace assay
