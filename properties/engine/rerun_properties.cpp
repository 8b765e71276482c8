#include "assay/properties/engine/rerun_properties.h"

#include <fmt/core.h>

namespace assay {
namespace {

PropertyOutcome gives_same_bits(Trial& trial) {
  const auto tensor = first_different_tensor(trial.run(trial.calls()), trial.results());
  if (!tensor) return {};
  return {.fault = fmt::format("a rerun gives other bits in {}", *tensor)};
}

// The runner keeps its buffers, so the kernel sees the same addresses and shapes twice.
PropertyOutcome reads_fresh_contents(Trial& trial) {
  Calls calls = trial.reseeded();
  const auto earlier = std::ssize(calls);
  calls.insert(calls.end(), trial.calls().begin(), trial.calls().end());
  const Results results = trial.run(calls);
  return trial.judge({results.begin() + earlier, results.end()},
                     "after a call with other contents in the same buffers");
}

PropertyOutcome runs_in_graph(Trial& trial) {
  return trial.judge(trial.run_as_graph(), "replayed from a graph");
}

}  // namespace

std::vector<Property> rerun_properties() {
  return {{"deterministic", "a rerun gives the same bits", gives_same_bits, true},
          {"fresh-contents", "an earlier call on the same buffers leaves no trace",
           reads_fresh_contents},
          {"graph", "a call can be recorded as a graph and replayed", runs_in_graph, true}};
}

}  // namespace assay
