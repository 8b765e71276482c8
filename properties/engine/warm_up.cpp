#include "assay/properties/engine/warm_up.h"

#include <deque>
#include <map>
#include <set>
#include <thread>

#include "assay/core/interruption.h"
#include "assay/core/parallel.h"
#include "assay/core/process.h"

namespace assay {
namespace {

// The kernel's own time on one recipe.
double time_of(const Examiner& examiner, const Recipe& recipe) {
  const double before = examiner.runner().kernel_seconds();
  warm_up(examiner, {recipe});
  return examiner.runner().kernel_seconds() - before;
}

// A warm-up that hangs is given up. The check proper will meet the hang, and report it.
void wait_for(const Process& process, double seconds, const std::function<void()>& meanwhile) {
  while (!process.has_ended() && !interrupted() && process.seconds() < seconds) {
    meanwhile();
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
}

}  // namespace

bool compiles_slowly(const Examiner& examiner) {
  constexpr double kSlowSeconds = 0.5;
  constexpr double kSlowerThanSecondCall = 10;
  constexpr int64_t kProbes = 2;
  const Target& target = examiner.target();
  const RecipeSource source(target.declaration, {.variants = kProbes});
  for (int64_t index = 0; index < kProbes; ++index) {
    const Drawn drawn = source.draw(target.contract().outline().families.front(), index);
    if (!drawn.recipe) return false;
    const double first = time_of(examiner, *drawn.recipe);
    if (first < kSlowSeconds || first < kSlowerThanSecondCall * time_of(examiner, *drawn.recipe)) {
      return false;
    }
  }
  return true;
}

std::vector<std::vector<Recipe>> warm_up_groups(const Contract& contract, const Plan& plan) {
  // Enough to keep the cores of a usual GPU machine busy without tuning anything many times over.
  constexpr size_t kLargestGroup = 3;
  std::map<std::string, std::vector<Recipe>> by_variant;
  std::set<std::string> seen;
  for (const auto& [recipe, with_properties] : plan.cases) {
    if (seen.insert(to_string(knobs_costing(contract, recipe.knobs, KnobCost::recompiles)))
            .second) {
      by_variant[to_string(knobs_costing(contract, recipe.knobs, KnobCost::variant))].push_back(
          recipe);
    }
  }
  std::vector<std::vector<Recipe>> groups;
  for (const auto& [variant, recipes] : by_variant) {
    for (size_t i = 0; i < recipes.size(); ++i) {
      if (i % kLargestGroup == 0) groups.emplace_back();
      groups.back().push_back(recipes[i]);
    }
  }
  return groups;
}

void warm_up(const Examiner& examiner, const std::vector<Recipe>& recipes) {
  for (const Recipe& recipe : recipes) {
    try {
      const Case test_case{.recipe = recipe,
                           .calls = examiner.target().contract().generate(recipe)};
      examiner.runner().run(examiner.job_for(test_case));
    } catch (const Declined&) {
      continue;
    } catch (const KernelFault&) {
      return;  // The check proper will meet it again, and report it.
    }
  }
}

void warm_up_side_by_side(const std::vector<std::string>& command, size_t groups, double seconds,
                          const std::function<void()>& meanwhile) {
  std::deque<Process> running;
  for (size_t group = 0; group < groups && !interrupted(); ++group) {
    if (std::ssize(running) == thread_count()) {
      wait_for(running.front(), seconds, meanwhile);
      running.pop_front();
    }
    std::vector<std::string> arguments = command;
    arguments.insert(arguments.end(), {"--warm-up", std::to_string(group)});
    running.emplace_back(arguments);
  }
  for (const Process& process : running) wait_for(process, seconds, meanwhile);
}

}  // namespace assay
