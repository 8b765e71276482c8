#pragma once

#include <cstdint>
#include <functional>

namespace assay {

// The cores that this process may use, or ASSAY_THREADS.
int thread_count();

// Runs body(0) to body(count - 1) on all cores, and rethrows the first exception.
// A nested loop runs on the thread that starts it.
void parallel_for(int64_t count, const std::function<void(int64_t)>& body);

}  // namespace assay
