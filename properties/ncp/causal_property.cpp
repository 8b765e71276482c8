#include "assay/properties/ncp/causal_property.h"

#include <fmt/core.h>

#include <algorithm>

#include "assay/properties/engine/problem.h"
#include "assay/reference/ncp/documents.h"

namespace assay::ncp {

PropertyOutcome ignores_the_future(Trial& trial) {
  const Operation& operation = trial.operation();
  const Problem problem = parse(operation, trial.calls().front());
  const int64_t kept = problem["T"] / 2;
  if (kept == 0) return PropertyOutcome::not_applicable();
  Call call = problem.call;
  for (auto& [name, tensor] : call.inputs) {
    const TensorSpec& spec = *operation.tensor(name);
    if (spec.kind != Kind::activation) continue;
    int64_t first = kept;
    if (spec.axes.front() == "M") {
      Integers seen = Documents(problem.lengths).latest_concepts(call.options.integer("span"));
      seen.resize(kept);
      first = std::ranges::max(seen) + 1;
    }
    tensor = tensor.clone();
    const int64_t width = contiguous_strides(tensor.shape()).front();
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
