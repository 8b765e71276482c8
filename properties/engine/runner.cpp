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
  const auto take_stock = [&] {
    kernel_seconds_ += execution.kernel_seconds();
    has_lost_device_ = !target_.device.is_usable();
  };
  try {
    Results results = execution.run();
    // It has waited for the device, and met no error.
    kernel_seconds_ += execution.kernel_seconds();
    return results;
  } catch (const NotOffered&) {
    take_stock();
    throw;
  } catch (const Declined& declined) {
    take_stock();
    if (!has_lost_device_) throw;
    throw KernelFault("error", "",
                      std::string("it spoiled the device, and said: ") + declined.what());
  } catch (...) {
    take_stock();
    throw;
  }
}

}  // namespace assay
