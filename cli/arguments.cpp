#include "assay/cli/arguments.h"

#include <fmt/ranges.h>

#include <cmath>
#include <cstdlib>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>

#include "assay/core/error.h"
#include "assay/core/files.h"
#include "assay/core/plugin_library.h"
#include "assay/properties/catalogue.h"
#include "assay/properties/engine/probing.h"
#include "assay/report/escape.h"

namespace assay::cli {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kAuto = "auto";

// "64,128", "1..256", "..256" or "1..".
Json parse_limit(const std::string& text) {
  if (const size_t dots = text.find(".."); dots != std::string::npos) {
    Json range = Json::object();
    if (dots > 0) range["min"] = value_to_json(parse_value(text.substr(0, dots)));
    if (dots + 2 < text.size()) range["max"] = value_to_json(parse_value(text.substr(dots + 2)));
    return range;
  }
  Json values = Json::array();
  std::istringstream stream(text);
  for (std::string item; std::getline(stream, item, ',');) {
    values.push_back(value_to_json(parse_value(item)));
  }
  return values;
}

std::vector<Kernel> default_kernels(const std::string& device) {
  if (!device.empty() && device != "cuda") return built_in_kernels(open_device(device).name());
  const auto why_not = why_no_gpu();
  std::vector<Kernel> kernels = built_in_kernels("cuda");
  if (!why_not && !kernels.empty()) return kernels;
  const std::string reason = why_not.value_or("assay was built without nvcc");
  if (device == "cuda") reject("{}", reason);
  fmt::print(stderr, "Checking the CPU kernels, not the GPU kernels: {}\n", reason);
  return built_in_kernels("cpu");
}

// Of several kernels, those that declare this operation or none.
std::vector<Kernel> those_for(const std::string& op, std::vector<Kernel> kernels) {
  std::erase_if(kernels, [&](const Kernel& kernel) {
    const Json own = parse_json_object(kernel.functions.declaration, kernel.functions.name);
    return own.value("op", Json(op)) != Json(op);
  });
  if (kernels.empty()) reject("none of the kernels is for {}", op);
  return kernels;
}

bool is_auto(const std::string& overrides) {
  return Json::parse(overrides).value("like", Json()) == Json(kAuto);
}

// Replaces `auto`. A loader that knows a function by its signature puts that in its declaration.
TargetArguments with_loaders_choice(TargetArguments arguments, const Kernel& kernel) {
  const Json own = parse_json_object(kernel.functions.declaration, kernel.functions.name);
  const auto text_of = [&](const char* key) {
    return own.contains(key) && own[key].is_string() ? own[key].get<std::string>() : "";
  };
  arguments.like.clear();
  Json stated = Json::parse(arguments.overrides());
  if (stated.erase("like") > 0) arguments.declaration = stated.dump();
  arguments.like = text_of("like");
  if (!stated.contains("op")) arguments.op = text_of("op");
  return arguments;
}

}  // namespace

void TargetArguments::declare(const Parser& command) {
  command.text("TARGET", address,
               "libmine.so[:kernel], package.module:function, file.py:function, or a built-in "
               "kernel. Default: the built-in kernels, on the GPU if there is one");
  command.text("--reference", reference,
               "A plain PyTorch function or module that defines the kernel, as file.py:name");
  command.text("--example", example, "A function that returns the arguments of one call of it");
  command.text("--op", op, "The operation, such as delta.prefill");
  command.text("--like", like,
               "A preset: signature, domain and conventions. Or auto, to find them");
  command.text("--precision", precision, "fp32, split, tensor-core or narrow-state");
  command.text("--device", device, "cpu or cuda");
  command.list("--convention", conventions, "NAME=VALUE", "Such as state=vk");
  command.list("--domain", domain, "NAME=VALUES",
               "Limit the cases, as in key_dim=64,128 or tokens=1..512");
  command.list("--promise", promises, "NAME", "deterministic, batch-invariant or graph");
  command.list("--rounds", rounds, "NAME", "beta or normalised: rounded to the input type");
  command.text("--variants", variants,
               "How many combinations of type and sizes a slow compiler gets");
  command.text("--arrays", arrays, "What a Python function takes: torch, numpy, jax or cupy");
  command.text("--declaration", declaration, "Any of the above as JSON, or a file of it");
}

std::string TargetArguments::overrides() const {
  Json json = Json::object();
  if (declaration.starts_with('{')) {
    json = parse_json_object(declaration, "--declaration");
  } else if (!declaration.empty()) {
    json = parse_json_object(read_text(declaration), declaration);
  }
  const std::map<std::string, std::string> texts{
      {"op", op},           {"like", like},           {"reference", reference},
      {"example", example}, {"precision", precision}, {"device", device},
      {"arrays", arrays}};
  for (const auto& [key, text] : texts) {
    if (!text.empty()) json[key] = text;
  }
  if (!variants.empty()) json["variants"] = value_to_json(parse_value(variants));
  if (!promises.empty()) json["promises"] = promises;
  if (!rounds.empty()) json["rounds"] = rounds;
  if (!conventions.empty()) {
    json.merge_patch({{"conventions", parse_assignments(conventions, "--convention")}});
  }
  for (const std::string& word : domain) {
    const auto [name, limit] = split_assignment(word, "--domain");
    json.merge_patch({{"domain", {{name, parse_limit(limit)}}}});
  }
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::vector<std::string> TargetArguments::flags() const {
  std::vector<std::string> words;
  const auto add = [&](const char* flag, const std::vector<std::string>& values) {
    for (const std::string& value : values) {
      if (!value.empty()) words.insert(words.end(), {flag, value});
    }
  };
  add("--op", {op});
  add("--like", {like});
  add("--reference", {reference});
  add("--example", {example});
  add("--precision", {precision});
  add("--device", {device});
  add("--arrays", {arrays});
  add("--declaration", {declaration});
  add("--convention", conventions);
  add("--domain", domain);
  add("--promise", promises);
  add("--rounds", rounds);
  return words;
}

Paths TargetArguments::files() const {
  Paths paths{declaration};
  for (const std::string& each : {address, reference, example}) {
    const std::string source = each.substr(0, each.rfind(':'));
    if (source.ends_with(".so") || source.ends_with(".py")) paths.emplace_back(source);
  }
  return paths;
}

std::string TargetArguments::reference_address() const {
  const Json found = Json::parse(overrides()).value("reference", Json(""));
  if (!found.is_string()) reject("reference must be an address, such as file.py:name");
  return found;
}

std::vector<Target> TargetArguments::load_as_declared(const Host& host) const {
  // A Python target may bring its own operation.
  if (!op.empty() && is_native_address(address)) find_operation(op, operations());
  const std::string json = overrides();
  const std::string defined_by = reference_address();
  if (!defined_by.empty() && address.empty()) reject("name the kernel that the reference is for");
  if (!defined_by.empty() && !host.load_kernel)
    reject("--reference needs the `assay` command of the Python package");
  // For a plugin, the reference is loaded for the sake of its operation.
  Json described = Json::object();
  if (!defined_by.empty() && is_native_address(address)) {
    const Json own = Json::parse(host.load_kernel(defined_by, json).functions.declaration);
    described = {{"op", own.at("op")}, {"device", own.at("device")}};
  }
  std::vector<Kernel> kernels;
  if (address.empty()) {
    kernels = default_kernels(device);
  } else if (is_native_address(address)) {
    kernels = load_kernels(address);
  } else if (host.load_kernel) {
    kernels = {host.load_kernel(address, json)};
  } else {
    reject(
        "'{}' is no plugin (.so). A Python target needs the `assay` command of the Python package",
        address);
  }
  const std::string& wanted = op.empty() ? op_of_inputs : op;
  if (kernels.size() > 1 && !wanted.empty()) kernels = those_for(wanted, kernels);
  std::vector<Target> targets;
  for (const Kernel& kernel : kernels) {
    TargetArguments resolved = *this;
    if (is_auto(json)) resolved = with_loaders_choice(resolved, kernel);
    Json stated = Json::parse(resolved.overrides());
    stated.update(described);
    targets.push_back(make_target(kernel, stated.dump()));
    targets.back().flags = resolved.flags();
  }
  return targets;
}

std::vector<Target> TargetArguments::load(const Host& host,
                                          const IsolationArguments& isolation) const {
  std::vector<Target> targets = load_as_declared(host);
  if (!is_auto(overrides())) return targets;
  for (Target& target : targets) adopt_conventions(target, host, isolation);
  return targets;
}

bool adopt_conventions(Target& target, const Host& host, const IsolationArguments& isolation) {
  const std::unique_ptr<Runner> runner = isolation.runner_for(target, host);
  const RecipeSource source(target.declaration, {.variants = target.declaration.variants});
  const Probing found =
      probe_conventions(Tester(target, *runner), source, target.declaration.conventions);
  target.declaration.conventions = target.declaration.conventions.with(found.conventions);
  for (const std::string& word : convention_flags(found.conventions)) target.flags.push_back(word);
  if (found.unsettled.empty()) return true;
  fmt::print(stderr, "{} fits no choice of the conventions {}, so they stay as declared: {}\n",
             target.name(), fmt::join(found.unsettled, ", "), plain_text(found.failure));
  return false;
}

std::pair<std::string, std::string> split_assignment(const std::string& word,
                                                     const std::string& flag) {
  const size_t split = word.find('=');
  if (split == std::string::npos || split == 0 || split + 1 == word.size()) {
    reject("{} takes NAME=VALUE, not '{}'", flag, word);
  }
  return {word.substr(0, split), word.substr(split + 1)};
}

Settings parse_assignments(const std::vector<std::string>& words, const std::string& flag) {
  Settings settings;
  for (const std::string& word : words) {
    const auto [name, value] = split_assignment(word, flag);
    settings.set(name, parse_value(value));
  }
  return settings;
}

double parse_seconds(const std::string& text) {
  const std::map<std::string, double> units{{"", 1}, {"s", 1}, {"m", 60}, {"h", 3600}};
  char* unit = nullptr;
  const double count = std::strtod(text.c_str(), &unit);
  if (!(count > 0) || std::isinf(count) || !units.contains(unit)) {
    reject("'{}' is no duration: write it as 30s, 10m or 2h", text);
  }
  return count * units.at(unit);
}

}  // namespace assay::cli
