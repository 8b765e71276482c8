#include "assay/properties/engine/check.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <set>

#include "assay/core/interruption.h"
#include "assay/properties/engine/candidates.h"
#include "assay/properties/engine/failure.h"
#include "assay/properties/engine/heat_map.h"
#include "assay/properties/engine/known_failures.h"
#include "assay/properties/engine/length_sweep.h"
#include "assay/properties/engine/repeater.h"
#include "assay/properties/engine/tally.h"
#include "assay/properties/engine/warm_up.h"

namespace assay {
namespace {

// One fault usually fails many families. A few shrunk cases of different kinds say enough.
constexpr size_t kMostShrunkFailures = 3;

class Checker {
 public:
  Checker(const Target& target, Runner& runner, const CheckOptions& options)
      : target_(target),
        options_(options),
        families_(select_families(target.operation(), options.families)),
        known_(target.operation(), options.known),
        tester_(target, runner),
        tally_(target, options.seed),
        compiles_(tester_) {
    keep_to(count_variants());
  }

  Report run() {
    if (options_.inputs.empty()) {
      run_families();
    } else {
      run_inputs();
    }
    warm_ups_.reset();
    if (tester_.runner().has_lost_device()) {
      tally_.lose_device();
    } else if (!ran_a_round_ && !interrupted() && failures_ == 0) {
      tally_.run_out_of_time();
    }
    return finish();
  }

 private:
  // At once, so that the user can start on it while the other families run.
  void report_failure(const FailingCase& failing) {
    ++failures_;
    show(0, 1, fmt::format("shrinking a failure in {}", failing.test_case.recipe.family));
    const Stopwatch watch;
    const double seconds = std::min(seconds_to_shrink(failing.finding),
                                    std::max(options_.seconds.value_or(INFINITY), 8.0));
    const FailingCase smallest =
        options_.shrink ? shrink(tester_, *source_, failing, seconds) : failing;
    Failure failure = write_up(tester_, *source_, smallest, options_.failure_folder, &failing);
    if (const Settings& knobs = smallest.test_case.recipe.knobs; knobs.has("candidate")) {
      const int64_t number = knobs.integer("candidate");
      const std::string name = number == candidate_.first
                                   ? candidate_.second
                                   : name_of_candidate(tester_, smallest.test_case, number)
                                         .value_or(fmt::format("candidate {}", number));
      failure.hints.insert(failure.hints.begin(), "under triton.autotune: " + name);
    }
    if (options_.heat_maps && failing.finding.check == "verdict")
      failure.heat_maps = heat_maps_of(tester_, failing.test_case);
    if (options_.on_failure) options_.on_failure(failure);
    tally_.add(std::move(failure));
    seconds_on_failures_ += watch.seconds();
  }

  Report finish() {
    auto maps = worst_passed_ ? heat_maps_of(tester_, *worst_passed_) : std::vector<HeatMap>{};
    Report report = tally_.finish(tester_.runner().kernel_seconds());
    report.heat_maps = std::move(maps);
    if (report.complete && ran_a_round_ && options_.inputs.empty()) {
      known_.add_with_those_gone(report, options_.families.empty());
    } else {
      known_.add_to(report);
    }
    return report;
  }

  int64_t count_variants() const {
    const int64_t declared = target_.declaration.variants;
    if (declared > 0 || !options_.inputs.empty() || is_out_of_time()) return declared;
    show(0, 1, "first calls");
    return compiles_slowly(tester_) ? kDefaultVariants : 0;
  }

  void keep_to(int64_t variants) {
    variants_ = variants;
    source_ = std::make_unique<RecipeSource>(
        target_.declaration, RecipeSource::Options{options_.seed, variants, options_.huge});
  }

  void show(int64_t done, int64_t total, std::string_view activity) const {
    if (options_.progress) options_.progress(done, total, activity);
  }

  bool is_out_of_time() const {
    return options_.seconds && tally_.seconds() - seconds_on_failures_ >= *options_.seconds;
  }

  bool is_over() const {
    return interrupted() || (options_.stop_at_failure && failures_ > 0) || is_out_of_time() ||
           (failures_ > 0 && tester_.runner().has_lost_device());
  }

  void run_inputs() {
    for (size_t i = 0; i < options_.inputs.size(); ++i) {
      if (is_over()) return;
      show(static_cast<int64_t>(i), std::ssize(options_.inputs), options_.inputs[i].recipe.family);
      examine(options_.inputs[i], !joins_cases(target_.operation(), options_.inputs[i]));
    }
    ran_a_round_ = true;
  }

  void run_families() {
    Plan plan = make_plan(*source_, families_);
    announce(plan);
    const bool watches = variants_ == 0;
    size_t done = run_plan(plan, watches);
    if (watches && compiles_.has_seen(options_.patience_with_compiler)) {
      keep_to(kDefaultVariants);
      const Plan whole = make_plan(*source_, families_);
      const Plan rest = rest_of(whole, std::span(plan.cases).first(done));
      announce(rest);
      run_plan(rest);
      plan = whole;
    }
    sweep_long_inputs(plan);
    try_candidates();
    for (int64_t round = 1; done > 0 && options_.seconds && !options_.one_round && !is_over();
         ++round) {
      done = run_plan(make_plan(*source_, families_, round));
    }
  }

  void announce(const Plan& plan) {
    for (const Family* family : families_) {
      FamilyResult& result = tally_.family(family->name);
      result.summary = family->summary;
      result.applies = !plan.left_out.contains(family->name);
      if (!result.applies) result.reason = plan.left_out.at(family->name);
    }
    if (source_->keeps_variants()) warm(plan);
  }

  void warm(const Plan& plan) {
    tally_.note(fmt::format(
        "the kernel {}, so it got at most {} combinations of type and sizes",
        target_.declaration.variants > 0 ? "is declared with variants" : "compiles slowly",
        variants_));
    if (is_over() || options_.launcher.empty() || target_.kernel.address.empty()) return;
    // A preset's variants are declared for a GPU's compiler. On the host, other processes would
    // only take the cores of a kernel that has nothing to compile.
    const bool was_timed = target_.declaration.variants == 0;
    if (!was_timed && target_.device.is_host() && !compiles_slowly(tester_)) return;
    std::vector<std::string> command = options_.launcher;
    command.insert(command.end(),
                   {"check", target_.kernel.address, "--seed", std::to_string(options_.seed),
                    "--variants", std::to_string(variants_)});
    command.insert(command.end(), target_.flags.begin(), target_.flags.end());
    for (const std::string& name : options_.families)
      command.insert(command.end(), {"--family", name});
    warm_ups_.emplace(command, warm_up_groups(target_.operation(), plan).size(),
                      options_.seconds_to_compile);
  }

  bool has_failed(const std::string& family) {
    const FamilyResult& result = tally_.family(family);
    return result.failed > 0 || (result.known > 0 && known_.names(family));
  }

  // Returns how far its last case lies in the plan, or 0 if nothing was left to run. If it
  // `watches`, it stops at a kernel that keeps compiling.
  size_t run_plan(const Plan& plan, bool watches = false) {
    size_t done = 0;
    for (size_t i = 0; i < plan.cases.size(); ++i) {
      if (is_over()) return done;
      if (warm_ups_) warm_ups_->advance();
      const auto& [recipe, with_properties] = plan.cases[i];
      if (has_failed(recipe.family)) continue;
      show(static_cast<int64_t>(i), std::ssize(plan.cases), recipe.family);
      const double before = tester_.runner().kernel_seconds();
      examine_or_nearest(recipe, with_properties);
      done = i + 1;
      // Any kernel may take long to compile for a huge size, and those come last.
      const bool is_usual = target_.operation().family(recipe.family)->stretches.empty() &&
                            !recipe.knobs.has(kRepeatedPast);
      if (!watches || !is_usual || has_failed(recipe.family) || is_over()) continue;
      compiles_.add(recipe, tester_.runner().kernel_seconds() - before);
      if (compiles_.has_seen(options_.patience_with_compiler)) return done;
    }
    ran_a_round_ = true;
    return done;
  }

  Case case_of(const Recipe& recipe) const {
    return {.recipe = recipe, .calls = target_.operation().generate(recipe)};
  }

  // A kernel that refuses a size must still meet the family's values.
  void examine_or_nearest(const Recipe& recipe, bool with_properties) {
    const Verdict verdict = examine(case_of(recipe), with_properties);
    if (verdict.outcome != Outcome::declined || !verdict.offered) return;
    for (const Recipe& nearer : nearer_the_example(target_.declaration, recipe)) {
      if (is_over() || examine(case_of(nearer), with_properties, true).outcome != Outcome::declined)
        return;
    }
  }

  void try_candidates() {
    std::vector<Case> cases;
    for (const Recipe& recipe : candidate_cases_.recipes()) {
      if (failures_ > 0 || is_over()) return;
      cases.push_back(case_of(recipe));
      if (!name_of_candidate(tester_, cases.front(), kTunersOwnRun)) return;
    }
    // A crash takes the name along with the worker, so it is asked for first.
    const auto run = [&](int64_t number) {
      const auto name = name_of_candidate(tester_, cases.front(), number);
      if (!name) return false;
      candidate_ = {number, *name};
      for (Case& test_case : cases) {
        if (failures_ > 0 || is_over()) return false;
        show(0, 1, "other candidates of the tuner");
        test_case.recipe.knobs.set("candidate", number);
        examine(test_case, false);
      }
      return true;
    };
    if (cases.empty()) return;
    int64_t count = 1;
    while (run(count)) ++count;
    run(kTunersOwnRun);
    if (failures_ > 0) return;
    tally_.note(fmt::format("{} candidates of triton.autotune were judged{}", count,
                            is_over() ? " before the time was up" : ", and its own run"));
  }

  void sweep_long_inputs(const Plan& plan) {
    // On a CPU the longest would take a plain loop minutes.
    const int64_t longest = options_.huge || !target_.device.is_host() ? 65536 : 1024;
    std::set<std::string> followed;
    for (const auto& [recipe, with_properties] : plan.cases) {
      if (failures_ > 0 || is_over()) return;
      if (!target_.operation().family(recipe.family)->try_length || has_failed(recipe.family) ||
          !followed.insert(recipe.family).second)
        continue;
      show(0, 1, "following " + recipe.family);
      const auto [lengths, failing] = sweep_lengths(tester_, recipe, longest);
      tally_.family(recipe.family).longest_word = lengths.longest;
      tally_.family(recipe.family).first_wrong_length = lengths.first_wrong;
      if (!failing || is_known(recipe.family, failing->finding)) continue;
      tally_.add(recipe.family, {.outcome = Outcome::failed, .finding = failing->finding});
      report_failure(*failing);
    }
  }

  bool is_known(const std::string& family, const Finding& finding) {
    if (!known_.excuse(family, finding)) return false;
    ++tally_.family(family).known;
    return true;
  }

  // A second try that is declined has been counted already.
  Verdict examine(const Case& test_case, bool with_properties, bool is_second_try = false) {
    Scope scope{.all_properties = with_properties};
    if (failures_ == 0) scope.strictest_from = tally_.strictest();
    const Stopwatch watch;
    Verdict verdict = tester_.test(test_case, scope);
    if (is_cut_short(verdict) || (is_second_try && verdict.outcome == Outcome::declined))
      return verdict;
    const std::string& family = test_case.recipe.family;
    const Finding& finding = verdict.finding;
    tally_.family(family).seconds += watch.seconds();
    if (verdict.outcome == Outcome::failed && is_known(family, finding)) return verdict;
    tally_.add(family, verdict);
    if (verdict.outcome == Outcome::passed && options_.inputs.empty())
      candidate_cases_.offer(target_.operation(), test_case.recipe);
    if (options_.heat_maps && verdict.outcome == Outcome::passed &&
        verdict.budgets > worst_budgets_) {
      worst_passed_ = test_case;
      worst_budgets_ = verdict.budgets;
    }
    if (verdict.outcome == Outcome::failed && failures_ < kMostShrunkFailures &&
        kinds_.emplace(finding.check, finding.budgets > 0).second) {
      report_failure({test_case, finding});
    }
    return verdict;
  }

  const Target& target_;
  const CheckOptions& options_;
  std::vector<const Family*> families_;
  KnownFailures known_;
  Tester tester_;
  Tally tally_;
  CompileWatch compiles_;
  int64_t variants_ = 0;
  std::unique_ptr<RecipeSource> source_;
  size_t failures_ = 0;
  double seconds_on_failures_ = 0;  // They are not taken from the time for the families.
  std::set<std::pair<std::string, bool>> kinds_;
  bool ran_a_round_ = false;
  std::optional<WarmUpProcesses> warm_ups_;
  CandidateCases candidate_cases_;
  std::pair<int64_t, std::string> candidate_;  // The last that was tried, with its name.
  std::optional<Case> worst_passed_;
  double worst_budgets_ = 0;
};

}  // namespace

bool joins_cases(const Operation& operation, const Case& test_case) {
  const auto carries_state = [](const TensorSpec& spec) { return spec.role == Role::in_out; };
  return !test_case.generated && test_case.calls.size() > 1 &&
         std::ranges::none_of(operation.tensors, carries_state);
}

double seconds_to_shrink(const Finding& finding) {
  // Each step that fails again costs a new worker, and for a hang the wait as well.
  const bool may_cost_a_worker =
      finding.check == "crash" || finding.check == "hang" || finding.check == "error";
  return may_cost_a_worker ? 90 : 8;
}

Report check(const Target& target, Runner& runner, const CheckOptions& options) {
  return Checker(target, runner, options).run();
}

Report check(const Target& target, const CheckOptions& options) {
  LocalRunner runner(target);
  return check(target, runner, options);
}

void warm_up_for_check(const Target& target, const CheckOptions& options, size_t group) {
  const RecipeSource source(target.declaration,
                            {options.seed, target.declaration.variants, options.huge});
  const Plan plan = make_plan(source, select_families(target.operation(), options.families));
  LocalRunner runner(target);
  warm_up(Tester(target, runner), warm_up_groups(target.operation(), plan).at(group));
}

}  // namespace assay
