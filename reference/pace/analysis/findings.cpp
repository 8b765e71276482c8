#include "assay/reference/pace/analysis/findings.h"

#include <algorithm>

#include "assay/reference/pace/analysis/scheme.h"

namespace assay::pace::analysis {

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
    std::vector<Drift> drifts;
    for (const std::string& name : finding.schemes) {
      const auto found =
          std::ranges::find(results, Scheme::parse(name).parts(), &SchemeResult::parts);
      if (found != results.end()) drifts.push_back(found->drift);
    }
    if (drifts.size() < finding.schemes.size()) continue;
    for (size_t i = 1; i < drifts.size(); ++i) {
      finding.frobenius &= drifts[i - 1].frobenius < drifts[i].frobenius;
      finding.column &= drifts[i - 1].column < drifts[i].column;
      finding.output &= drifts[i - 1].output < drifts[i].output;
    }
    findings.push_back(finding);
  }
  return findings;
}

}  // namespace assay::pace::analysis
