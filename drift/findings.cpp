#include "assay/drift/findings.h"

#include <algorithm>

#include "assay/reference/pace/scheme.h"

namespace assay::pace::drift {
namespace {

Agreement agreement_of(const std::vector<const SchemeResult*>& order, double Drift::* measure) {
  const auto rises = [&](const auto& drift_of) {
    const auto stays_or_falls = [&](const SchemeResult* a, const SchemeResult* b) {
      return drift_of(*a).*measure >= drift_of(*b).*measure;
    };
    return std::ranges::adjacent_find(order, stays_or_falls) == order.end();
  };
  Agreement agreement{rises([](const SchemeResult& x) { return x.drift; })};
  for (size_t layer = 0; layer < order.front()->by_layer.size(); ++layer)
    agreement.layers += rises([&](const SchemeResult& x) { return x.by_layer[layer]; }) ? 1 : 0;
  return agreement;
}

}  // namespace

std::vector<PaperFinding> findings_among(const std::vector<SchemeResult>& results) {
  static const std::vector<PaperFinding> claims{
      {"drift falls as the period grows", {"int4:period=32", "int4", "int4:period=1"}},
      {"the key axis beats the value axis", {"int4", "int4:axis=value"}},
      {"pace-4 beats dsq", {"pace-4", "dsq"}},
      {"int4 keys with bf16 values beat the reverse",
       {"pace-4-8", "pace-4-8:key_bits=16,value_bits=4"}},
      {"the ranked heads beat the least ranked", {"pace-4-8", "pace-4-8:ranking=reversed"}}};
  std::vector<PaperFinding> findings;
  for (PaperFinding finding : claims) {
    std::vector<const SchemeResult*> order;
    for (const std::string& name : finding.schemes) {
      const auto found =
          std::ranges::find(results, Scheme::parse(name).parts(), &SchemeResult::parts);
      if (found != results.end()) order.push_back(&*found);
    }
    if (order.size() < finding.schemes.size()) continue;
    finding.frobenius = agreement_of(order, &Drift::frobenius);
    finding.column = agreement_of(order, &Drift::column);
    finding.output = agreement_of(order, &Drift::output);
    findings.push_back(finding);
  }
  return findings;
}

}  // namespace assay::pace::drift
