// Rank statistics. Timings have long tails, so nothing here assumes a distribution.
#pragma once

#include <vector>

namespace assay::bench {

// The chance of ranks at least this high for `later` if it is no slower than `earlier`: the
// one-sided Mann–Whitney test, in its normal approximation with corrections for ties and
// continuity.
double chance_of_no_slowdown(const std::vector<double>& earlier, const std::vector<double>& later);

// Holm's correction: the chances again, raised for there being so many of them.
std::vector<double> corrected_for_count(const std::vector<double>& chances);

}  // namespace assay::bench
