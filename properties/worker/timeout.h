// How long a call may take before it is a hang.
#pragma once

namespace assay {

struct TimeLimits {
  double call = 60;
  double first_call = 600;  // Of a variant in a worker, which may compile. Also for loading.
};

class Timeout {
 public:
  explicit Timeout(const TimeLimits& limits) : limits_(limits) {}

  // `bytes` are the call's inputs.
  double seconds(bool is_first, double bytes) const;
  void saw_return(bool is_first, double bytes, double seconds);
  // The verdict is settled now, and shrinking will hang many times more. So from here on the limit
  // follows what the calls that did return have taken.
  void saw_hang() { has_hung_ = true; }

 private:
  TimeLimits limits_;
  bool has_hung_ = false;
  double slowest_first_ = 0;
  double slowest_later_ = 0;
  double most_bytes_ = 0;
};

}  // namespace assay
