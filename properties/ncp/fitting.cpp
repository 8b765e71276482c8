#include "assay/properties/ncp/fitting.h"

#include <algorithm>
#include <numeric>

#include "assay/properties/ncp/cases.h"

namespace assay::ncp {
namespace {

// An element passes through several primitives, and takes as long as so many multiply-adds.
constexpr double kProductsPerElement = 16;
constexpr int64_t kFewestRows = 3;
constexpr int64_t kLeastVocabulary = 128;
constexpr int64_t kLeastWidth = 8;
constexpr int64_t kFullSizeChannels = 128;

bool is_allowed(const Operation& operation, const Settings& knobs, const Domain& domain) {
  return !domain.first_outside(with_traits(operation, knobs));
}

std::optional<Value> halved(const Settings& knobs, const std::string& name, int64_t least) {
  if (!knobs.has(name)) return std::nullopt;
  if (name != "lengths") {
    const int64_t half = knobs.integer(name) / 2;
    return half >= least ? std::optional<Value>(half) : std::nullopt;
  }
  Integers lengths = knobs.integers(name);
  for (int64_t& length : lengths) length /= 2;
  // A concept loss has no term without a document of two concepts.
  if (knobs.has("span")) least = std::max(least, 2 * knobs.integer("span"));
  return std::ranges::max(lengths) >= least ? std::optional<Value>(lengths) : std::nullopt;
}

}  // namespace

double work_of(const Operation& operation, const Settings& knobs) {
  const Problem problem = sized(operation, knobs);
  double work = 0;
  for (const Input& input : operation.inputs) work += problem.count(input.axes);
  for (const Output& output : operation.outputs) work += problem.count(output.axes);
  for (const std::string& axes : operation.products) {
    work += problem.count(axes) / kProductsPerElement;
  }
  return work;
}

Settings with_allowed_width(const Operation& operation, const Settings& knobs,
                            const Domain& domain) {
  if (!knobs.has("channels")) return knobs;
  const int64_t segments = knobs.integer("segments");
  const int64_t channels = knobs.integer("channels");
  if (domain.allows("width", segments * channels)) return knobs;
  for (const Value& named : domain.named_values("width")) {
    const auto* width = std::get_if<int64_t>(&named);
    if (width == nullptr || *width < 1) continue;
    for (const int64_t each : {std::gcd(*width, kFullSizeChannels), channels, *width / segments}) {
      if (each < 1 || *width % each != 0) continue;
      const Settings changed = knobs.with({{"segments", *width / each}, {"channels", each}});
      if (is_allowed(operation, changed, domain)) return changed;
    }
  }
  return knobs;
}

Settings lightened(const Operation& operation, Settings knobs, const Domain& domain,
                   double elements) {
  const std::vector<std::pair<std::string, int64_t>> cuts{
      {"lengths", kFewestRows}, {"tokens", kFewestRows},          {"concepts", kFewestRows},
      {"rows", kFewestRows},    {"vocabulary", kLeastVocabulary}, {"width", kLeastWidth}};
  if (!is_allowed(operation, knobs, domain)) return knobs;
  for (const auto& [name, least] : cuts) {
    while (work_of(operation, knobs) > elements) {
      const std::optional<Value> half = halved(knobs, name, least);
      if (!half || !is_allowed(operation, knobs.with({{name, *half}}), domain)) break;
      knobs.set(name, *half);
    }
  }
  return knobs;
}

}  // namespace assay::ncp
