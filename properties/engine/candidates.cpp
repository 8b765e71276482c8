#include "assay/properties/engine/candidates.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "assay/core/interruption.h"

namespace assay {

std::optional<std::string> name_of_candidate(const Tester& tester, const Case& test_case,
                                             int64_t number) {
  const assay_kernel& kernel = tester.target().kernel.functions;
  if (!parse_json_object(kernel.declaration, kernel.name).contains("has_candidates"))
    return std::nullopt;
  Job job = tester.job_for(test_case);
  job.candidate = -number;
  const Verdict answer = verdict_of([&] {
    tester.runner().run(job);
    return Verdict{};
  });
  const bool is_name = answer.outcome == Outcome::declined && answer.offered && !interrupted();
  return is_name && answer.reason != "none" ? std::optional(answer.reason) : std::nullopt;
}

void CandidateCases::offer(const Operation& operation, const Recipe& passed) {
  const Family* family = operation.family(passed.family);
  // Those with no properties are the slow and the huge ones.
  if (family == nullptr || !family->has_properties) return;
  const double bytes = operation.bytes(passed.knobs);
  const auto keep_if = [&](std::optional<Recipe>& kept, const auto& is_better) {
    if (!kept || is_better(bytes, operation.bytes(kept->knobs))) kept = passed;
  };
  keep_if(smallest_, std::less{});
  keep_if(passed.family == "tails" ? largest_tails_ : largest_, std::greater{});
}

std::vector<Recipe> CandidateCases::recipes() const {
  std::vector<Recipe> found;
  for (const auto& kept : {smallest_, largest_tails_, largest_}) {
    if (kept && std::ranges::count(found, kept->seed, &Recipe::seed) == 0) found.push_back(*kept);
  }
  return found;
}

}  // namespace assay
