#include "assay/properties/ncp/norm_conventions.h"

#include <cmath>

#include "assay/core/error.h"

namespace assay::ncp {

using namespace std::string_literals;

NormConventions NormConventions::parse(const Settings& conventions) {
  NormConventions parsed;
  for (const auto& [name, value] : conventions) {
    if (name == "epsilon") {
      parsed.epsilon = conventions.number(name);
      if (parsed.epsilon > 0 && std::isfinite(parsed.epsilon)) continue;
      reject("epsilon must be positive, not {}", parsed.epsilon);
    }
    if (name != "gain") reject("unknown convention '{}': use epsilon or gain", name);
    parsed.adds_one = value == Value("1+w"s);
    if (!parsed.adds_one && value != Value("w"s)) {
      reject("gain must be w or 1+w, not {}", to_string(value));
    }
  }
  return parsed;
}

std::vector<Probe> norm_probes() {
  // In bf16 and on ordinary rows, a wrong ε does not hide the right gain.
  const Settings knobs{{"dtype", "bf16"s}, {"tokens", int64_t{33}}, {"lengths", Integers{33}}};
  std::vector<Settings> epsilons;
  for (const double epsilon : {kEpsilon, 1e-5, 1e-4, 1e-8, 1e-12}) {
    epsilons.push_back({{"epsilon", epsilon}});
  }
  return {{"ordinary", knobs, {{{"gain", "w"s}}, {{"gain", "1+w"s}}}},
          {"amplitudes", knobs, epsilons}};
}

}  // namespace assay::ncp
