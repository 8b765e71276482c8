#include "assay/reference/precise.h"

#include "assay/reference/delta/chunked.h"

namespace assay::delta {

TensorMap prefill_precise(const PrefillProblem& problem, const Schedule& schedule) {
  return solve_exactly<Precise>(problem, schedule);
}

double precise_difference(const PrefillProblem& problem, const Schedule& a, const Schedule& b) {
  const ExactArithmetic<Precise> exact;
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
