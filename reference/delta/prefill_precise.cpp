#include "assay/reference/precise.h"

#include "assay/reference/delta/chunked.h"
#include "assay/reference/delta/decode.h"
#include "assay/reference/delta/gates.h"

namespace assay::delta {

TensorMap prefill_precise(const PrefillProblem& problem, const Schedule& schedule) {
  return solve_exactly<Precise>(problem, schedule);
}

TensorMap decode_precise(const DecodeProblem& problem) {
  return decode(problem, {[](double b) { return static_cast<double>(sigmoid<Precise>(b)); },
                          [](double a, double a_log, double dt_bias) {
                            return static_cast<double>(raw_log_gate<Precise>(a, a_log, dt_bias));
                          },
                          [](const PrefillProblem& batch) { return prefill_precise(batch); }});
}

double precise_difference(const PrefillProblem& problem, const Schedule& a, const Schedule& b) {
  const Arithmetic<Precise> exact;
  const TensorMap differences = solve_heads(problem, DType::fp64, DType::fp64, [&](int64_t index) {
    const Head<Precise> head = read_head(problem, index, exact);
    const HeadResult<Precise> first = solve(head, a, exact);
    const HeadResult<Precise> second = solve(head, b, exact);
    return HeadResult<Precise>{first.o - second.o, first.state - second.state};
  });
  double largest = 0;
  for (const auto& [name, tensor] : differences) {
    for (const double difference : tensor.values()) {
      if (std::isnan(difference)) return difference;
      largest = std::max(largest, std::abs(difference));
    }
  }
  return largest;
}

}  // namespace assay::delta
