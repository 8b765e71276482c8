#include "assay/properties/engine/runner.h"

#include "assay/core/interruption.h"
#include "assay/properties/engine/execution.h"

namespace assay {

Results LocalRunner::run(const Job& job) {
  if (interrupted()) throw Declined("interrupted");
  // An allocator hands the same addresses out again. A kernel that caches by address would then
  // fail in a way that depends on earlier jobs, and that no saved case could reproduce.
  constexpr int64_t kShifts = 61;
  Execution execution(target_, job, jobs_++ % kShifts);
  try {
    Results results = execution.run();
    kernel_seconds_ += execution.kernel_seconds();
    return results;
  } catch (...) {
    kernel_seconds_ += execution.kernel_seconds();
    throw;
  }
}

}  // namespace assay
