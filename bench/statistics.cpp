#include "assay/bench/statistics.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <numeric>

namespace assay::bench {

double chance_of_no_slowdown(const std::vector<double>& earlier, const std::vector<double>& later) {
  struct Counts {
    double earlier = 0;
    double later = 0;
  };
  std::map<double, Counts> by_value;
  for (const double x : earlier) ++by_value[x].earlier;
  for (const double x : later) ++by_value[x].later;

  double slower_pairs = 0;
  double earlier_below = 0;
  double ties = 0;
  for (const auto& [value, counts] : by_value) {
    slower_pairs += counts.later * (earlier_below + counts.earlier / 2);
    earlier_below += counts.earlier;
    const double equal = counts.earlier + counts.later;
    ties += equal * equal * equal - equal;
  }
  const auto pairs = static_cast<double>(earlier.size() * later.size());
  const auto total = static_cast<double>(earlier.size() + later.size());
  const double variance = pairs / 12 * (total + 1 - ties / (total * (total - 1)));
  if (!(variance > 0)) return 1;
  return std::erfc((slower_pairs - pairs / 2 - 0.5) / std::sqrt(variance) / std::numbers::sqrt2) /
         2;
}

std::vector<double> corrected_for_count(const std::vector<double>& chances) {
  std::vector<size_t> order(chances.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return chances[i]; });
  std::vector<double> corrected(chances.size());
  double highest = 0;
  for (size_t rank = 0; rank < order.size(); ++rank) {
    highest = std::max(highest, chances[order[rank]] * static_cast<double>(order.size() - rank));
    corrected[order[rank]] = std::min(highest, 1.0);
  }
  return corrected;
}

}  // namespace assay::bench
