#include "assay/fuzz/false_alarms.h"

#include <fmt/core.h>

#include <mutex>

#include "assay/core/parallel.h"
#include "assay/core/random.h"
#include "assay/properties/catalogue.h"
#include "assay/properties/engine/plan.h"
#include "assay/properties/engine/tester.h"

namespace assay::fuzz {
namespace {

void record(KernelRecord& kernel, const Recipe& recipe, const Verdict& verdict) {
  if (verdict.outcome == Outcome::failed) {
    kernel.alarms.push_back(fmt::format("{}: {} (seed {}, {})", recipe.family,
                                        verdict.finding.summary, recipe.seed,
                                        to_string(recipe.knobs)));
  } else if (verdict.outcome == Outcome::declined) {
    kernel.alarms.push_back(fmt::format("{}: not judged: {}", recipe.family, verdict.reason));
  } else {
    ++(verdict.outcome == Outcome::passed ? kernel.passed : kernel.inconclusive);
  }
  if (verdict.budgets > kernel.worst_budgets) {
    kernel.worst_budgets = verdict.budgets;
    kernel.worst_family = recipe.family;
  }
}

}  // namespace

std::vector<KernelRecord> seek_false_alarms(const Suite& suite, int64_t cases, uint64_t seed,
                                            const std::function<void(int64_t)>& progress,
                                            bool stretches) {
  const int64_t kernels = std::ssize(suite.correct_kernels);
  std::vector<KernelRecord> records(kernels);
  std::mutex mutex;
  int64_t done = 0;
  parallel_for(kernels, [&](int64_t index) {
    const Target target = make_target(suite.correct_kernels[index]());
    LocalRunner runner(target);
    const Tester tester(target, runner);
    const RecipeSource source(target.declaration, {.seed = Random(seed)[index].bits()});
    records[index].name = target.name();
    int64_t left = cases / kernels + (index < cases % kernels ? 1 : 0);
    for (int64_t round = 0; left > 0; ++round) {
      const Plan plan = make_plan(source, select_families(target.operation(), {}), round);
      for (const auto& [recipe, with_properties] : plan.cases) {
        if (!stretches && !target.operation().family(recipe.family)->stretches.empty()) continue;
        if (left-- <= 0) break;
        const Case test_case{.recipe = recipe, .calls = target.operation().generate(recipe)};
        record(records[index], recipe, tester.test(test_case, {.all_properties = with_properties}));
        const std::scoped_lock lock(mutex);
        if (progress) progress(++done);
      }
    }
  });
  return records;
}

}  // namespace assay::fuzz
