#include "assay/fuzz/campaign/campaign.h"

#include <algorithm>
#include <charconv>
#include <span>

#include "assay/core/error.h"
#include "assay/core/interruption.h"
#include "assay/fuzz/campaign/corpus.h"
#include "assay/fuzz/campaign/findings.h"
#include "assay/fuzz/campaign/sequence.h"
#include "assay/properties/engine/case_file.h"
#include "assay/properties/engine/check.h"
#include "assay/properties/engine/failure.h"
#include "assay/properties/engine/tally.h"
#include "assay/properties/engine/warm_up.h"
#include "assay/report/text.h"

namespace assay::fuzz {
namespace {

// A kernel whose error text is new each time must not fill the memory or the disk.
constexpr size_t kMostKinds = 32;
constexpr int64_t kCasesPerClimb = 4;
constexpr int64_t kCasesPerPropertyCase = 4;

int64_t count_variants(const Tester& tester, const CampaignOptions& options) {
  const int64_t declared = tester.target().declaration.variants;
  if (declared > 0 || (options.seconds && *options.seconds <= 0)) return declared;
  return compiles_slowly(tester) ? kDefaultVariants : 0;
}

class Campaign {
 public:
  Campaign(const Target& target, Runner& runner, const CampaignOptions& options)
      : target_(target),
        options_(options),
        selected_(select_families(target.operation(), options.families)),
        corpus_(options.corpus_folder, target),
        tester_(target, runner),
        tally_(target, options.seed),
        source_(target.declaration, {options.seed, count_variants(tester_, options), options.huge}),
        families_(families_that_apply()),
        mixer_(target.declaration, source_, families_, options.seed),
        part_{.shard_count = options.shard.count, .shards = {options.shard.number}} {}

  Report run() {
    if (source_.keeps_variants()) {
      tally_.note("the kernel compiles slowly, so it got few combinations of type and sizes");
    }
    for (const Corpus::Entry& entry : corpus_.entries()) {
      if (!is_over()) replay(entry);
    }
    const int64_t end = families_.empty() ? 0 : options_.cases.value_or(INT64_MAX);
    for (index_ = options_.shard.number - 1; index_ < end && !is_over();
         index_ += options_.shard.count) {
      run_next();
    }
    for (const Failure& failure : failures_) tally_.add(failure);
    if (unlisted_ > 0) {
      tally_.note(fmt::format("{} failed in still other ways", counted(unlisted_, "case")));
    }
    Report report = tally_.finish(tester_.runner().kernel_seconds());
    report.campaign = part_;
    if (index_ < end && !interrupted()) note_untried_families(report);
    return report;
  }

 private:
  std::vector<const Family*> families_that_apply() {
    std::vector<const Family*> families;
    for (const Family* family : selected_) {
      const Drawn drawn = source_.draw(*family, 0);
      FamilyResult& result = tally_.family(family->name);
      result.applies = drawn.recipe.has_value();
      result.reason = drawn.reason;
      if (result.applies) families.push_back(family);
    }
    return families;
  }

  // For a campaign that its time has ended.
  static void note_untried_families(Report& report) {
    const int64_t untried = std::ranges::count_if(report.families, [](const FamilyResult& family) {
      return family.applies &&
             family.passed + family.failed + family.inconclusive + family.declined == 0;
    });
    if (untried == 0) return;
    report.notes.push_back(
        fmt::format("the time was up with no case in {} of the families", untried));
    report.complete = false;
    report.strictest_precision.clear();
  }

  bool is_over() const {
    return interrupted() || (options_.seconds && tally_.seconds() >= *options_.seconds);
  }

  void show(const std::string& activity) const {
    if (!options_.progress) return;
    const std::string text = fmt::format("{}; {}, {}", activity, counted(examined_, "case"),
                                         counted(std::ssize(failures_), "finding"));
    if (options_.cases) {
      options_.progress(index_, *options_.cases, text);
    } else {
      options_.progress(static_cast<int64_t>(tally_.seconds()),
                        static_cast<int64_t>(options_.seconds.value_or(0)), text);
    }
  }

  // The corpus may come from a run with other flags.
  bool is_in_scope(const Case& test_case) const {
    const Recipe& recipe = test_case.recipe;
    const Family* family = target_.operation().family(recipe.family);
    if (family != nullptr && std::ranges::find(selected_, family) == selected_.end()) return false;
    if (test_case.generated) return !source_.objection(recipe.knobs);
    return !recipe.knobs.has("layout") ||
           target_.declaration.domain.allows("layout", recipe.knobs.at("layout"));
  }

  void replay(const Corpus::Entry& entry) {
    const Operation& operation = target_.operation();
    for (const Case& test_case : read_cases(entry.path, &operation, {&operation})) {
      if (!is_in_scope(test_case)) continue;
      const Family* family = operation.family(test_case.recipe.family);
      const bool with_properties =
          !joins_cases(operation, test_case) && (family == nullptr || family->has_properties);
      const Verdict verdict = examine(test_case, with_properties, part_.replayed);
      if (verdict.outcome == Outcome::passed && test_case.generated && !entry.has_failed) {
        corpus_.offer(test_case.recipe, verdict.budgets);
      }
      if (verdict.outcome != Outcome::failed || is_known(verdict.finding)) continue;
      const FailingCase failing{test_case, verdict.finding};
      record(verdict.finding, entry.has_failed ? failing : shrunk(failing));
    }
  }

  void run_next() {
    const Random random = Random(options_.seed)["campaign"][index_];
    std::optional<Recipe> summit;
    if (options_.climb && random["climb"].below(kCasesPerClimb) == 0) {
      summit = corpus_.pick(random["pick"]);
    }
    const Sequence sequence =
        summit ? Sequence{mixer_.neighbour(*summit, random["step"])} : mixer_.draw(index_);
    if (sequence.empty()) return;
    const Case test_case = case_of(target_.operation(), sequence);
    const bool with_properties =
        sequence.size() == 1 && random["properties"].below(kCasesPerPropertyCase) == 0 &&
        target_.operation().family(test_case.recipe.family)->has_properties;
    const Verdict verdict =
        examine(test_case, with_properties, summit ? part_.climbed : part_.drawn);
    if (verdict.outcome == Outcome::passed && test_case.generated) {
      corpus_.offer(test_case.recipe, verdict.budgets);
    }
    if (verdict.outcome != Outcome::failed || is_known(verdict.finding)) return;
    const FailingCase fewest = shrink_sequence(tester_, source_, sequence, verdict.finding,
                                               seconds_to_shrink(verdict.finding));
    record(verdict.finding, shrunk(fewest));
  }

  Verdict examine(const Case& test_case, bool with_properties, int64_t& count) {
    show(test_case.recipe.family);
    Scope scope{.all_properties = with_properties};
    if (failures_.empty()) scope.strictest_from = tally_.strictest();
    Verdict verdict = tester_.test(test_case, scope);
    if (!is_cut_short(verdict)) {
      tally_.add(test_case.recipe.family, verdict);
      ++count;
      ++examined_;
    }
    return verdict;
  }

  // Counts the finding, if there is no need to shrink it.
  bool is_known(const Finding& finding) {
    const auto known = places_.find(kind_of(finding.check, finding.tensor, finding.summary));
    if (known != places_.end()) {
      ++failures_[known->second].cases;
      return true;
    }
    if (places_.size() < kMostKinds) return false;
    ++unlisted_;
    return true;
  }

  FailingCase shrunk(const FailingCase& failing) const {
    show("shrinking a failure in " + failing.test_case.recipe.family);
    return shrink(tester_, source_, failing, seconds_to_shrink(failing.finding));
  }

  // Findings that looked different may shrink to the same.
  void record(const Finding& first_seen, const FailingCase& smallest) {
    const Finding& finding = smallest.finding;
    const std::string kind = kind_of(finding.check, finding.tensor, finding.summary);
    if (places_.contains(kind)) {
      ++failures_[places_[kind]].cases;
    } else {
      Failure failure = write_up(tester_, source_, smallest, options_.failure_folder);
      if (joins_cases(target_.operation(), smallest.test_case)) {
        for (const Call& call : std::span(smallest.test_case.calls).subspan(1)) {
          failure.smallest_case += "; then " + target_.operation().phrase({call});
        }
      }
      places_[kind] = add_failure(failures_, failure);
      corpus_.keep_failure(smallest.test_case);
    }
    places_[kind_of(first_seen.check, first_seen.tensor, first_seen.summary)] = places_[kind];
  }

  const Target& target_;
  const CampaignOptions& options_;
  std::vector<const Family*> selected_;
  Corpus corpus_;
  Tester tester_;
  Tally tally_;
  RecipeSource source_;
  std::vector<const Family*> families_;
  Mixer mixer_;
  CampaignPart part_;
  int64_t index_ = 0;
  int64_t examined_ = 0;
  std::vector<Failure> failures_;
  std::map<std::string, size_t> places_;  // In `failures_`, by kind.
  int64_t unlisted_ = 0;
};

}  // namespace

Shard Shard::parse(const std::string& text) {
  constexpr int64_t kMostShards = 1000000;
  const auto number_in = [](std::string_view digits) {
    int64_t value = 0;
    return std::from_chars(digits.begin(), digits.end(), value).ptr == digits.end() ? value : 0;
  };
  const size_t slash = text.find('/');
  const Shard shard{number_in(text.substr(0, slash)),
                    slash == std::string::npos ? 0 : number_in(text.substr(slash + 1))};
  if (shard.number < 1 || shard.number > shard.count || shard.count > kMostShards) {
    reject("--shard takes I/N, with I from 1 to N and N up to {}, not '{}'", kMostShards, text);
  }
  return shard;
}

Report run_campaign(const Target& target, Runner& runner, const CampaignOptions& options) {
  return Campaign(target, runner, options).run();
}

}  // namespace assay::fuzz
