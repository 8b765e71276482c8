#include "assay/properties/engine/warm_up.h"

#include <map>
#include <set>

#include "assay/core/parallel.h"

namespace assay {
namespace {

// The kernel's own time on one recipe.
double time_of(const Tester& tester, const Recipe& recipe) {
  const double before = tester.runner().kernel_seconds();
  warm_up(tester, {recipe});
  return tester.runner().kernel_seconds() - before;
}

// A round has a few dozen sizes to compile for, or hundreds with an operation's own knobs.
double slow_seconds(const Operation& operation) { return operation.own.with_traits ? 0.5 : 4; }

}  // namespace

bool compiles_slowly(const Tester& tester) {
  constexpr double kSlowerThanSecondCall = 10;
  constexpr int64_t kProbes = 2;
  const Target& target = tester.target();
  const RecipeSource source(target.declaration, {.variants = kProbes});
  for (int64_t index = 0; index < kProbes; ++index) {
    const Drawn drawn = source.draw(target.operation().families.front(), index);
    if (!drawn.recipe) return false;
    const double first = time_of(tester, *drawn.recipe);
    if (first < slow_seconds(target.operation()) ||
        first < kSlowerThanSecondCall * time_of(tester, *drawn.recipe)) {
      return false;
    }
  }
  return true;
}

void CompileWatch::add(const Recipe& recipe, double kernel_seconds) {
  // A case with properties makes about ten calls.
  constexpr double kSlowerThanOneCall = 30;
  // Or a kernel that is simply slow would get every case twice.
  constexpr int kMostVainCalls = 3;
  if (kernel_seconds < slow_seconds(tester_.target().operation()) || vain_calls_ == kMostVainCalls)
    return;
  if (kernel_seconds < kSlowerThanOneCall * time_of(tester_, recipe)) {
    ++vain_calls_;
  } else {
    seconds_ += kernel_seconds;
    ++compiles_;
  }
}

std::vector<std::vector<Recipe>> warm_up_groups(const Operation& operation, const Plan& plan) {
  // Enough to keep the cores of a usual GPU machine busy without tuning anything many times over.
  constexpr size_t kLargestGroup = 3;
  std::vector<std::vector<Recipe>> groups;
  std::map<std::string, size_t> open_groups;  // By variant.
  std::set<std::string> seen;
  for (const auto& [recipe, with_properties] : plan.cases) {
    const auto costing = [&, &knobs = recipe.knobs](KnobCost cost) {
      return to_string(knobs_costing(operation, knobs, cost));
    };
    if (!seen.insert(costing(KnobCost::recompiles)).second) continue;
    const auto [open, is_new] = open_groups.try_emplace(costing(KnobCost::variant), groups.size());
    if (is_new || groups[open->second].size() == kLargestGroup) {
      open->second = groups.size();
      groups.emplace_back();
    }
    groups[open->second].push_back(recipe);
  }
  return groups;
}

void warm_up(const Tester& tester, const std::vector<Recipe>& recipes) {
  for (const Recipe& recipe : recipes) {
    try {
      const Case test_case{.recipe = recipe, .calls = tester.target().operation().generate(recipe)};
      tester.runner().run(tester.job_for(test_case));
    } catch (const Declined&) {
      continue;
    } catch (const KernelFault&) {
      return;  // The check proper will meet it again, and report it.
    }
  }
}

WarmUpProcesses::WarmUpProcesses(std::vector<std::string> command, size_t groups, double seconds)
    : command_(std::move(command)), groups_(groups), seconds_(seconds) {
  advance();
}

void WarmUpProcesses::advance() {
  // A warm-up that hangs is given up. The check proper will meet the hang, and report it.
  running_.remove_if(
      [&](const Process& process) { return process.has_ended() || process.seconds() > seconds_; });
  // The check itself takes one core, and meets the first group at once.
  while (started_ + 1 < groups_ && std::ssize(running_) + 1 < thread_count()) {
    std::vector<std::string> arguments = command_;
    arguments.insert(arguments.end(), {"--warm-up", std::to_string(++started_)});
    running_.emplace_back(arguments);
  }
}

}  // namespace assay
