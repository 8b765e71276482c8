// The regression gate. docs/performance.md states its rule.
#pragma once

#include <string>
#include <vector>

#include "assay/bench/timing_file.h"
#include "assay/report/report.h"

namespace assay::bench {

enum class Change : uint8_t { slower, vanished, unclear, faster, same, added };

struct Comparison {
  std::string name;
  Change change;
  double before = 0;  // Medians: seconds, or multiples of the floor. 0 where there is none.
  double after = 0;
};

struct GateOptions {
  double threshold = 0.03;
  bool by_floor = false;  // Compare multiples of each run's floor, which carry over between cards.
};

// Throws InputError for two different cards, unless `by_floor` is set.
std::vector<Comparison> compare(const TimingFile& before, const TimingFile& after,
                                const GateOptions& options);

// Failed if any is slower or has vanished. Otherwise nothing_judged if any is unclear.
Status status_of(const std::vector<Comparison>& comparisons);

std::string to_text(const std::vector<Comparison>& comparisons, const GateOptions& options);
std::string to_markdown(const std::vector<Comparison>& comparisons, const GateOptions& options);

}  // namespace assay::bench
