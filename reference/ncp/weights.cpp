#include "assay/reference/ncp/weights.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "assay/core/error.h"
#include "assay/core/random.h"
#include "assay/core/safetensors.h"
#include "assay/core/size_limits.h"

namespace assay::ncp {
namespace {

constexpr const char* kFormat = "assay-ncp-model";
constexpr const char* kVersion = "1";

double spread_of(const Parameter& parameter, Draw draw) {
  const auto inputs = static_cast<double>(parameter.shape.back());
  if (parameter.start.empty()) return 1 / std::sqrt(inputs);
  if (draw == Draw::training) return 0;
  // IRC's weights grow with the state that they multiply, so larger ones square it in each layer.
  if (parameter.name.ends_with(".irc.w2")) return 0.05 / inputs;
  return parameter.name.ends_with(".irc.bias") ? 0.3 / inputs : 0.3;
}

Tensor drawn(const Parameter& parameter, const Random& random, Draw draw) {
  Tensor weight(DType::fp32, parameter.shape);
  const std::vector<double>& start = parameter.start;
  const double spread = spread_of(parameter, draw);
  for (int64_t i = 0; i < weight.size(); ++i) {
    const double centre = start.empty() ? 0 : (i + 1 == weight.size() ? start[0] : start.back());
    weight.set(i, centre + spread * random[i].normal());
  }
  return weight;
}

Model model_in(TensorFile file) {
  if (file.metadata["format"] != kFormat) reject("its metadata does not say format={}", kFormat);
  if (file.metadata["version"] != kVersion) {
    reject("it has format version '{}', and this assay reads version {}", file.metadata["version"],
           kVersion);
  }
  const auto settings = parse_json_object(file.metadata["config"], "its 'config'").get<Settings>();
  Model model{Config::from(settings), file.tensors};
  require_weights(parameters_of(model.config), model.weights);
  return model;
}

}  // namespace

TensorMap draw_weights(const Parameters& parameters, uint64_t seed, Draw draw) {
  double count = 0;
  for (const Parameter& parameter : parameters) {
    count += static_cast<double>(element_count(parameter.shape));
  }
  // They are of no use without room for an fp64 copy.
  require_memory("the weights", count * (sizeof(float) + sizeof(double)), case_memory_limit());
  TensorMap weights;
  for (const Parameter& parameter : parameters) {
    weights[parameter.name] = drawn(parameter, Random(seed)[parameter.name], draw);
  }
  return weights;
}

void require_weights(const Parameters& parameters, const TensorMap& weights) {
  std::set<std::string> known;
  for (const auto& [name, shape, group, start] : parameters) {
    known.insert(name);
    const auto found = weights.find(name);
    if (found == weights.end()) {
      reject("the weight {} is missing: it has shape {}", name, to_string(shape));
    }
    if (found->second.shape() != shape) {
      reject("the weight {} has shape {}, but must be {}", name, to_string(found->second.shape()),
             to_string(shape));
    }
    if (!is_floating(found->second.dtype())) {
      reject("the weight {} has type {}, but must be floating-point", name,
             name_of(found->second.dtype()));
    }
  }
  for (const auto& [name, weight] : weights) {
    if (!known.contains(name)) reject("a model with these options has no weight {}", name);
  }
}

void save_model(const std::filesystem::path& path, const Model& model) {
  require_weights(parameters_of(model.config), model.weights);
  write_safetensors(path, {model.weights,
                           {{"format", kFormat},
                            {"version", kVersion},
                            {"config", nlohmann::json(model.config.settings()).dump()}}});
}

Model load_model(const std::filesystem::path& path) {
  TensorFile file = read_safetensors(path);
  try {
    return model_in(std::move(file));
  } catch (const InputError& error) {
    reject("{}: {}", path.string(), error.what());
  }
}

}  // namespace assay::ncp
