// `assay bench`: judges kernels on a workload, and times those that pass.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "assay/bench/meter.h"
#include "assay/properties/engine/target.h"
#include "assay/report/report.h"

namespace assay::bench {

struct Entrant {
  std::string label;
  Target target;
};

struct Timing {
  std::string label{};
  std::string workload{};
  Status status = Status::passed;
  std::string remark{};  // Why there is no time, or how many samples were dropped.
  std::vector<double> seconds{};
  double budgets = 0;
  double floor_seconds = 0;  // 0 if the ceilings are not known.
  size_t workspace_bytes = 0;
  std::string judged_at{};  // The sizes that were cut for the verdict, if any were.
};

// The entrants must share the meter's device and one operation. Their samples are interleaved, so
// that a drift of the device's speed falls on all alike.
std::vector<Timing> time_workload(const std::vector<Entrant>& entrants, const Workload& workload,
                                  int64_t repetitions, Meter& meter, const Ceilings& ceilings);

}  // namespace assay::bench
