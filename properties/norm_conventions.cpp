#include "assay/properties/norm_conventions.h"

#include <cmath>

#include "assay/core/error.h"

namespace assay {
namespace {

using namespace std::string_literals;

constexpr double kUsualEpsilon = 1e-6;

struct NormConventions {
  double epsilon = kUsualEpsilon;
  bool adds_one = false;
};

NormConventions parse_norm(const Settings& conventions) {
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
  for (const double epsilon : {kUsualEpsilon, 1e-5, 1e-4, 1e-8, 1e-12}) {
    epsilons.push_back({{"epsilon", epsilon}});
  }
  return {{"ordinary", knobs, {{{"gain", "w"s}}, {{"gain", "1+w"s}}}},
          {"amplitudes", knobs, epsilons}};
}

}  // namespace

Operation with_norm(Operation operation, const std::string& gain) {
  operation.probes = norm_probes();
  if (gain.empty()) operation.probes.erase(operation.probes.begin());
  operation.own.check_conventions = [gain](const Settings& conventions) {
    if (parse_norm(conventions).adds_one && gain.empty()) reject("this norm has no gain");
  };
  operation.own.adapt = [gain](Call call, const Settings& conventions) {
    if (!parse_norm(conventions).adds_one) return call;
    Tensor& weight = call.inputs.at(gain);
    std::vector<double> values = weight.values();
    for (double& value : values) value -= 1;
    weight = Tensor(weight.dtype(), weight.shape(), values);
    return call;
  };
  return operation;
}

double epsilon_of(const Arguments& arguments) {
  return parse_norm(arguments.problem.call.conventions).epsilon;
}

autodiff::Var gain_of(const Arguments& arguments, const std::string& name) {
  const bool adds_one = parse_norm(arguments.problem.call.conventions).adds_one;
  return adds_one ? arguments[name] + 1.0 : arguments[name];
}

}  // namespace assay
