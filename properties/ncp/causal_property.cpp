#include "assay/properties/ncp/causal_property.h"

#include <fmt/core.h>

#include <algorithm>

namespace assay::ncp {

PropertyOutcome ignores_the_future(const Operation& operation, Trial& trial) {
  const Problem problem = parse(operation, trial.calls().front());
  const int64_t kept = problem['T'] / 2;
  if (kept == 0) return PropertyOutcome::not_applicable();
  Call call = problem.call;
  for (const Input& input : operation.inputs) {
    if (input.axes.front() != 'T' && input.axes.front() != 'M') continue;
    int64_t first = kept;
    if (input.axes.front() == 'M') {
      Integers seen = problem.documents.latest_concepts(call.options.integer("span"));
      seen.resize(kept);
      first = std::ranges::max(seen) + 1;
    }
    Tensor& tensor = call.inputs[input.name];
    tensor = tensor.clone();
    const int64_t width = element_count(problem.shape_of(input.axes.substr(1)));
    for (int64_t i = first * width; i < tensor.size(); ++i) tensor.set(i, 1 - 4 * tensor.get(i));
  }
  const Tensor before = trial.results().front().at("out").slice(0, 0, kept);
  const auto index =
      first_difference(trial.run({call}).front().at("out").slice(0, 0, kept), before);
  if (!index) return {};
  return {.fault = fmt::format("token {} changes with what comes from token {} on",
                               *index / (before.size() / kept), kept)};
}

}  // namespace assay::ncp
