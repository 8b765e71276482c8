// Judges a call of any size by a small one, which it repeats along an axis whose indices have
// nothing to do with each other. The reference shows which axis that is, and what becomes of each
// output: it repeats too, or it is a sum or a mean.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "assay/properties/engine/judge.h"
#include "assay/properties/engine/runner.h"

namespace assay {

// The knob that asks for it, and names how many elements a tensor is to pass.
inline constexpr const char* kRepeatedPast = "repeated_past";
// The check of a finding that only the repeated call shows.
inline constexpr const char* kRepeated = "repeated";

class Repeater {
 public:
  // Nothing if no axis will do. The arguments must outlive the result, and the judge be the job's.
  static std::optional<Repeater> of(const Operation& operation, const Job& job, Judge& judge);

  // So that as many tensors have more elements than this as a large card has room for.
  int64_t times_to_pass(int64_t elements) const;
  Job job(int64_t times) const;
  // Operation::describe of that job's call.
  Settings describe(int64_t times) const;

  // An honest kernel may add a loss up one element at a time, which leaves nothing of a huge sum to
  // judge. One that is worth timing does not.
  void expect_sums_by_rows() { adds_rows_first_ = true; }
  // `samples` are the results of job(times), and `once` the right ones of the small job.
  Judgement judge(const Results& samples, int64_t times, const TensorMap& once,
                  const Precision& precision) const;

 private:
  Repeater(const Operation& operation, const Job& job, Judge& judge)
      : operation_(operation), job_(job), judge_(judge) {}

  const Call& call() const { return job_.calls.front(); }
  Call on_host(int64_t times) const;
  bool tries(const std::function<bool(const Axis&)>& is_repeated);
  // Nothing if the reference refuses so many repeats.
  std::optional<TensorMap> truth_of(int64_t times) const;
  bool explains(const std::string& name, const Tensor& truth, int64_t times) const;
  Tensor as_once(const std::string& name, const Tensor& sample, int64_t times, const Tensor& once,
                 const Precision& precision) const;

  const Operation& operation_;
  const Job& job_;
  Judge& judge_;
  std::map<std::string, int64_t> axes_;
  std::map<std::string, int> powers_;  // An output grows with this power of the repeats.
  int64_t length_ = 0;                 // The longest of the repeated axes.
  int64_t elements_ = 0;               // Of the largest repeated input.
  bool adds_rows_first_ = false;
};

// Runs the job until a tensor passes so many elements. Throws Declined. `traits` get its sizes.
Judgement judge_repeated(const Target& target, Runner& runner, const Repeater& repeater,
                         int64_t elements, const TensorMap& once, const Precision& precision,
                         Settings& traits);

}  // namespace assay
