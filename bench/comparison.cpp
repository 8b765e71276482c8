#include "assay/bench/comparison.h"

#include <algorithm>

#include "assay/bench/statistics.h"
#include "assay/core/error.h"
#include "assay/core/median.h"

namespace assay::bench {
namespace {

// The chance of any false alarm in a whole comparison.
constexpr double kSignificance = 0.05;

using Values = std::vector<double>;

Values scaled(Values values, double factor) {
  for (double& value : values) value *= factor;
  return values;
}

Values values_of(const std::string& name, const Samples& samples, const GateOptions& options) {
  if (!options.by_floor) return samples.seconds;
  if (!(samples.floor_seconds > 0)) reject("{} has no floor to compare by", name);
  return scaled(samples.seconds, 1 / samples.floor_seconds);
}

// `chance` is that of no slowdown, corrected.
Change change_between(const Values& before, const Values& after, double chance, double threshold) {
  const double ratio = median_of(after) / median_of(before);
  if (ratio > 1 + threshold) return chance < kSignificance ? Change::slower : Change::unclear;
  // It is the same only if the noise could not hide a slowdown past the threshold.
  if (chance_of_no_slowdown(after, scaled(before, 1 + threshold)) >= kSignificance)
    return Change::unclear;
  const bool is_faster =
      ratio < 1 / (1 + threshold) && chance_of_no_slowdown(after, before) < kSignificance;
  return is_faster ? Change::faster : Change::same;
}

}  // namespace

std::vector<Comparison> compare(const TimingFile& before, const TimingFile& after,
                                const GateOptions& options) {
  if (!(options.threshold > 0)) reject("the threshold must be positive");
  if (!options.by_floor && before.card != after.card) {
    const auto named = [](const std::string& card) {
      return card.empty() ? "an unnamed card" : card;
    };
    reject("these are times from {} and from {}. --by-floor compares multiples of each one's floor",
           named(before.card), named(after.card));
  }
  std::vector<Comparison> comparisons;
  std::vector<std::pair<Values, Values>> pairs;
  std::vector<double> chances;
  for (const auto& [name, samples] : before.benchmarks) {
    if (!after.benchmarks.contains(name)) continue;
    const auto& [earlier, later] = pairs.emplace_back(
        values_of(name, samples, options), values_of(name, after.benchmarks.at(name), options));
    chances.push_back(chance_of_no_slowdown(earlier, later));
    comparisons.push_back({name, Change::same, median_of(earlier), median_of(later)});
  }
  chances = corrected_for_count(chances);
  for (size_t i = 0; i < pairs.size(); ++i) {
    comparisons[i].change =
        change_between(pairs[i].first, pairs[i].second, chances[i], options.threshold);
  }
  for (const auto& [name, samples] : before.benchmarks) {
    if (!after.benchmarks.contains(name))
      comparisons.push_back({name, Change::vanished, median_of(values_of(name, samples, options))});
  }
  for (const auto& [name, samples] : after.benchmarks) {
    if (!before.benchmarks.contains(name))
      comparisons.push_back({name, Change::added, 0, median_of(values_of(name, samples, options))});
  }
  std::ranges::stable_sort(comparisons, {}, &Comparison::change);
  return comparisons;
}

Status status_of(const std::vector<Comparison>& comparisons) {
  const auto any = [&](Change change) {
    return std::ranges::count(comparisons, change, &Comparison::change) > 0;
  };
  if (any(Change::slower) || any(Change::vanished)) return Status::failed;
  return any(Change::unclear) || !(any(Change::same) || any(Change::faster))
             ? Status::nothing_judged
             : Status::passed;
}

}  // namespace assay::bench
