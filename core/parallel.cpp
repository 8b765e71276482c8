#include "assay/core/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <string_view>
#include <thread>
#include <vector>

#include "assay/core/error.h"

namespace assay {

int thread_count() {
  if (const char* setting = std::getenv("ASSAY_THREADS")) {
    const std::string_view text = setting;
    int count = 0;
    if (std::from_chars(text.begin(), text.end(), count).ptr != text.end() || count < 1) {
      reject("ASSAY_THREADS must be a positive integer, not '{}'", text);
    }
    return count;
  }
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
  return static_cast<int>(std::max(1U, std::thread::hardware_concurrency()));
}

void parallel_for(int64_t count, const std::function<void(int64_t)>& body) {
  static thread_local bool nested = false;
  if (nested || count <= 1) {
    for (int64_t i = 0; i < count; ++i) body(i);
    return;
  }
  std::atomic<int64_t> next = 0;
  std::exception_ptr failure;
  std::once_flag first_failure;
  const auto work = [&] {
    nested = true;
    try {
      for (int64_t i = next++; i < count; i = next++) body(i);
    } catch (...) {
      std::call_once(first_failure, [&] { failure = std::current_exception(); });
      next = count;
    }
    nested = false;
  };
  {
    std::vector<std::jthread> helpers(std::min<int64_t>(count, thread_count()) - 1);
    for (std::jthread& helper : helpers) helper = std::jthread(work);
    work();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace assay
