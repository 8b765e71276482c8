#include "assay/properties/ncp/workloads.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "assay/properties/engine/engine_families.h"

namespace assay::ncp {
namespace {

using Sizes = std::map<std::string, int64_t>;

Sizes full_sizes(const Operation& operation) {
  Sizes sizes{{"T", 8192}, {"M", 16384},  {"d", 4096}, {"S", 32},  {"N", 128},  {"w", 128},
              {"J", 17},   {"V", 100278}, {"H", 32},   {"c", 128}, {"R", 4096}, {"C", 11008}};
  // The concept path is timed on a batch of eight contexts, which makes those 16,384 concepts.
  if (operation.option("span") != nullptr) sizes["T"] *= 8;
  // A decoder layer reads the encoder's 16 layers, where IRC also has the module's input.
  if (operation.name.starts_with("ncp.crc")) sizes["J"] = 16;
  return sizes;
}

Settings options_of(const Operation& operation) {
  const Settings paper{{"span", int64_t{4}},
                       {"segments", int64_t{32}},
                       {"window", int64_t{4096}},
                       {"rate", 0.02},
                       {"step", int64_t{3000}}};
  Settings options;
  for (const Option& option : operation.options) {
    if (option.on_request) continue;
    options.set(option.name, paper.has(option.name) || !option.fallback ? paper.at(option.name)
                                                                        : *option.fallback);
  }
  return options;
}

Workload workload_at(const Operation& operation, const std::string& name, const Sizes& sizes) {
  Workload workload{
      .name = name, .summary = "", .family = "ordinary", .knobs = options_of(operation)};
  workload.knobs.set("dtype", std::string("bf16"));
  std::vector<std::string> parts;
  for (const Axis& axis : operation.axes) {
    const bool is_knob =
        is_open(operation, axis) && !axis.on_request && operation.option(axis.name) == nullptr;
    if (is_knob) workload.knobs.set(axis.name, sizes.at(axis.symbol));
    if (is_knob || axis.symbol == "T")
      parts.push_back(fmt::format("{}={}", axis.name, sizes.at(axis.symbol)));
  }
  if (operation.packing) {
    constexpr int64_t kContext = 8192;
    const int64_t tokens = sizes.at("T");
    const int64_t length = std::min(tokens, kContext);
    workload.knobs.set("lengths", Integers(tokens / length, length));
  }
  if (operation.packing && !operation.packing->is_required) {
    const bool is_batch = workload.knobs.integers("lengths").size() > 1;
    workload.knobs.set("packed", is_batch);
    workload.equivalents.push_back({{"packed", !is_batch}});
  }
  workload.summary = fmt::format("{}", fmt::join(parts, ", "));
  return workload;
}

}  // namespace

std::vector<Workload> workloads_of(const Operation& operation) {
  const std::map<std::string, std::string> named{
      {"ncp.assign", "N1"}, {"ncp.mixture", "N2"}, {"ncp.cross_entropy", "N3"}};
  const auto own = named.find(operation.name);
  Sizes sizes = full_sizes(operation);
  const Workload full = workload_at(operation, own == named.end() ? "full" : own->second, sizes);
  for (const char* axis : {"T", "M", "R"}) sizes[axis] = 16;
  sizes["d"] = sizes["C"] = 1024;
  sizes["V"] = 1003;
  Workload small = workload_at(operation, "small", sizes);
  small.by_default = false;
  return {full, small};
}

}  // namespace assay::ncp
