#include "assay/drift/head_choice.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "assay/core/error.h"
#include "assay/core/files.h"
#include "assay/core/median.h"

namespace assay::pace::drift {
namespace {

using Json = nlohmann::json;

constexpr const char* kFormat = "assay-head-choice";
constexpr int64_t kVersion = 1;
constexpr double kLargestGateFactor = 2;
// Heads that forget more slowly than this count as alike.
constexpr double kSlowestRate = 1e-6;

const Json& member(const Json& object, const std::string& name, bool (Json::*is_kind)() const,
                   const char* kind) {
  if (!object.contains(name)) reject("'{}' is missing", name);
  if (!(object.at(name).*is_kind)()) reject("'{}' must be {}", name, kind);
  return object.at(name);
}

Settings settings_in(const Json& object, const std::string& name) {
  return member(object, name, &Json::is_object, "an object").get<Settings>();
}

const Json& list_in(const Json& object, const std::string& name, int64_t length) {
  const Json& list = member(object, name, &Json::is_array, "a list");
  if (std::ssize(list) != length)
    reject("'{}' has {} entries, but the model has {}", name, list.size(), length);
  return list;
}

int64_t size_in(const Settings& sizes, const std::string& name) {
  const int64_t size = sizes.integer(name);
  if (size < 1) reject("{} is {}, and must be at least 1", name, size);
  return size;
}

LayerChoice parse_layer(const Json& json, int64_t heads) {
  const Settings chosen{
      {"wide_heads", value_from_json(member(json, "wide_heads", &Json::is_array, "a list"))}};
  LayerChoice layer{chosen.integers("wide_heads")};
  Integers& wide = layer.wide_heads;
  std::ranges::sort(wide);
  if (wide.empty() || wide.front() < 0 || wide.back() >= heads ||
      std::ranges::adjacent_find(wide) != wide.end()) {
    reject("'wide_heads' is [{}], and must name different heads from 0 to {}",
           fmt::join(wide, ", "), heads - 1);
  }
  for (const Json& head : list_in(json, "heads", heads)) {
    const auto number = [&](const char* name) {
      return member(head, name, &Json::is_number, "a number").get<double>();
    };
    HeadScore score{number("log_decay"), number("rounding_error"), number("retained_error")};
    if (head.contains("measured_error")) score.measured_error = number("measured_error");
    layer.heads.push_back(score);
  }
  return layer;
}

HeadChoice parse(const Json& json) {
  if (!json.contains("format") || json.at("format") != kFormat)
    reject("it is no head choice: `assay calibrate` writes one");
  const Json& version = member(json, "version", &Json::is_number, "a number");
  if (version != kVersion)
    reject("it has format version {}, and this assay reads version {}", version.dump(), kVersion);
  const Settings model = settings_in(json, "model");
  const Settings capture = settings_in(json, "capture");
  HeadChoice choice{.model_name = model.text("name"),
                    .capture = {capture.text("file"),
                                {size_in(model, "layers"), size_in(model, "key_heads"),
                                 size_in(model, "value_heads"), size_in(model, "key_dim"),
                                 size_in(model, "value_dim")},
                                size_in(capture, "sequences"),
                                size_in(capture, "tokens"),
                                size_in(capture, "longest")},
                    .ranking = settings_in(json, "ranking")};
  for (const Json& layer : list_in(json, "layers", choice.capture.model.layers)) {
    try {
      LayerChoice parsed = parse_layer(layer, choice.capture.model.value_heads);
      const size_t count = (choice.layers.empty() ? parsed : choice.layers[0]).wide_heads.size();
      if (parsed.wide_heads.size() != count)
        reject("it has {} wide heads, but layer 0 has {}", parsed.wide_heads.size(), count);
      choice.layers.push_back(std::move(parsed));
    } catch (const InputError& error) {
      reject("layer {}: {}", choice.layers.size(), error.what());
    }
  }
  return choice;
}

}  // namespace

std::string head_choice_to_json(const HeadChoice& choice) {
  Json layers = Json::array();
  for (const LayerChoice& layer : choice.layers) {
    Json heads = Json::array();
    for (const HeadScore& head : layer.heads) {
      heads.push_back({{"log_decay", head.log_decay},
                       {"rounding_error", head.rounding_error},
                       {"retained_error", head.retained_error}});
      if (head.measured_error && std::isfinite(*head.measured_error))
        heads.back()["measured_error"] = *head.measured_error;
    }
    layers.push_back({{"wide_heads", layer.wide_heads}, {"heads", heads}});
  }
  const CaptureSummary& capture = choice.capture;
  const Json json{{"format", kFormat},
                  {"version", kVersion},
                  {"model", capture.model.sizes().with({{"name", choice.model_name}})},
                  {"capture", capture.counts()},
                  {"ranking", choice.ranking},
                  {"layers", layers}};
  return json.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

HeadChoice read_head_choice(const std::filesystem::path& path) {
  const std::string text = read_text(path);
  try {
    return parse(parse_json_object(text, "it"));
  } catch (const InputError& error) {
    reject("{}: {}", path.string(), error.what());
  }
}

void require_model(const HeadChoice& choice, const Settings& expected) {
  const Settings own = choice.capture.model.sizes().with({{"name", choice.model_name}});
  std::vector<std::string> differences;
  for (const auto& [name, value] : expected) {
    if (own.at(name) == value) continue;
    const std::string had = to_string(own.at(name));
    differences.push_back(
        fmt::format("{} is {}, not {}", name, had.empty() ? "not given" : had, to_string(value)));
  }
  if (!differences.empty())
    reject("it was made for another model: {}", fmt::join(differences, "; "));
}

std::vector<Integers> wide_heads_for(const std::filesystem::path& path, const Settings& expected) {
  const HeadChoice choice = read_head_choice(path);
  try {
    require_model(choice, expected);
  } catch (const InputError& error) {
    reject("{}: {}", path.string(), error.what());
  }
  std::vector<Integers> heads(choice.layers.size());
  std::ranges::transform(choice.layers, heads.begin(), &LayerChoice::wide_heads);
  return heads;
}

void require_same_gates(const std::vector<std::vector<double>>& calibrated,
                        const std::vector<std::vector<double>>& found) {
  std::vector<double> factors;
  for (size_t layer = 0; layer < found.size(); ++layer) {
    for (size_t head = 0; head < found[layer].size(); ++head) {
      const double ratio = std::max(-calibrated[layer][head], kSlowestRate) /
                           std::max(-found[layer][head], kSlowestRate);
      factors.push_back(std::max(ratio, 1 / ratio));
    }
  }
  if (const double factor = median_of(factors); factor > kLargestGateFactor) {
    reject(
        "it was made for another model of the same shape: the mean log gate of a typical head "
        "differs by a factor of {:.3g}. If the model is the same, add --ignore-gates",
        factor);
  }
}

}  // namespace assay::pace::drift
