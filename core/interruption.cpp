#include "assay/core/interruption.h"

#include <atomic>
#include <cstdint>
#include <ctime>

namespace assay {
namespace {

// In milliseconds. 0 until a signal has come.
std::atomic<int64_t> first_signal_at = 0;

void on_signal(int number) {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  const int64_t now = time.tv_sec * 1000 + time.tv_nsec / 1000000 + 1;
  int64_t first = 0;
  // `timeout` and some schedulers send one request twice: to the process, and to its group.
  if (first_signal_at.compare_exchange_strong(first, now) || now - first < 1000) return;
  std::signal(number, SIG_DFL);
  std::raise(number);
}

}  // namespace

InterruptionScope::InterruptionScope() {
  struct sigaction action{};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, &old_interrupt_);
  sigaction(SIGTERM, &action, &old_terminate_);
}

InterruptionScope::~InterruptionScope() {
  sigaction(SIGINT, &old_interrupt_, nullptr);
  sigaction(SIGTERM, &old_terminate_, nullptr);
  first_signal_at = 0;
}

bool interrupted() { return first_signal_at != 0; }

}  // namespace assay
