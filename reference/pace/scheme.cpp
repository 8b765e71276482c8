#include "assay/reference/pace/scheme.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <sstream>

#include "assay/core/error.h"
#include "assay/reference/input_checks.h"

namespace assay::pace {
namespace {

using Names = std::vector<std::string>;

// In the order of the enumerations.
const Names kStateNames{"fp64", "fp32", "bf16", "integer"};
const Names kWideNames{"none", "heads", "rows"};
const Names kRankingNames{"retained", "authors", "reversed"};

// Each changes the parts of kCommonParts.
constexpr const char* kCommonParts =
    "state=integer,bits=4,group=32,axis=key,grid=symmetric,rotate=false,fp32_scales=false,"
    "free_range=false,period=8,key_bits=8,value_bits=8,round_prompt=false,wide=none,wide_bits=8,"
    "wide_count=0,ranking=retained,rotate_wide=false";
const std::map<std::string, std::string> kNamed{
    {"fp32", "state=fp32,period=1,key_bits=32,value_bits=32"},
    {"bf16", "state=bf16,period=1,key_bits=32,value_bits=32"},
    {"int8", "bits=8"},
    {"int4", "bits=4"},
    {"dsq", "grid=dsq"},
    {"pace-4", "group=64"},
    {"pace-4-8", "grid=affine,key_bits=4,value_bits=16,wide=heads"},
    {"damp-8",
     "bits=8,grid=affine,axis=value,rotate=true,period=1,key_bits=32,value_bits=32,wide=rows,"
     "wide_bits=16,wide_count=16"},
    {"damp-4", "grid=affine,axis=value,wide=rows,wide_count=32"}};

Settings read_parts(const std::string& text) {
  Settings parts;
  std::istringstream items(text);
  for (std::string item; std::getline(items, item, ',');) {
    const size_t equals = item.find('=');
    if (equals == std::string::npos) reject("'{}' is not PART=VALUE", item);
    const std::string name = item.substr(0, equals);
    const std::string value = item.substr(equals + 1);
    if (parts.has(name)) reject("{} is given twice", name);
    // No part is a list, and JSON could nest without end.
    parts.set(name, value.find_first_of("[{") == std::string::npos ? parse_value(value) : value);
  }
  return parts;
}

int width_part(const Settings& parts, const std::string& name, bool is_buffer) {
  const int64_t bits = parts.integer(name);
  if ((bits < 2 || bits > 8) && bits != 16 && (bits != kUnrounded || !is_buffer))
    reject("{} is {}, and must be from 2 to 8, or 16{}", name, bits, is_buffer ? " or 32" : "");
  return static_cast<int>(bits);
}

Scheme from_parts(const std::string& name, const Settings& parts) {
  Scheme scheme{.name = name,
                .state = static_cast<StateType>(option_choice(parts, "state", kStateNames)),
                .quantizer = Quantizer::parse(parts),
                .period = parts.integer("period"),
                .key_bits = width_part(parts, "key_bits", true),
                .value_bits = width_part(parts, "value_bits", true),
                .round_prompt = parts.flag("round_prompt"),
                .wide = static_cast<Wide>(option_choice(parts, "wide", kWideNames)),
                .wide_bits = width_part(parts, "wide_bits", false),
                .wide_count = parts.integer("wide_count"),
                .ranking = static_cast<Ranking>(option_choice(parts, "ranking", kRankingNames)),
                .rotate_wide = parts.flag("rotate_wide")};
  if (scheme.period < 1 || scheme.period > kLongestPeriod)
    reject("period is {}, and must be from 1 to {}", scheme.period, kLongestPeriod);
  if (scheme.wide_count < 0)
    reject("wide_count is {}, and must not be negative", scheme.wide_count);
  if (scheme.state != StateType::integer) scheme.wide = Wide::none;
  const Quantizer& quantizer = scheme.quantizer;
  if (scheme.wide == Wide::rows && (quantizer.axis != Axis::value || quantizer.grid == Grid::dsq))
    reject("wide=rows needs groups along the value axis");
  if (scheme.wide == Wide::heads && scheme.wide_bits == kHalfRow)
    reject("wide_bits is 16, which only rows can be");
  if (scheme.rotate_wide && quantizer.grid == Grid::dsq)
    reject("the dsq grid has no axis to rotate");
  return scheme;
}

}  // namespace

Scheme Scheme::parse(const std::string& text) {
  const size_t colon = text.find(':');
  const auto named = kNamed.find(text.substr(0, colon));
  if (named == kNamed.end()) {
    Names names;
    for (const auto& [known, parts] : kNamed) names.push_back(known);
    reject("unknown scheme '{}': the schemes are {}", text.substr(0, colon),
           fmt::join(names, ", "));
  }
  try {
    const Settings all = read_parts(kCommonParts).with(read_parts(named->second));
    const Settings changes = read_parts(colon == std::string::npos ? "" : text.substr(colon + 1));
    Names names;
    for (const auto& [part, value] : all) names.push_back(part);
    require_known_names({}, {}, changes, names);
    Scheme scheme = from_parts(text, all.with(changes));
    const Settings used = scheme.parts();
    for (const auto& [part, value] : changes) {
      if (!used.has(part)) reject("{} would have no effect on it", part);
    }
    return scheme;
  } catch (const InputError& error) {
    reject("scheme {}: {}", text, error.what());
  }
}

std::vector<Scheme> Scheme::usual() {
  std::vector<Scheme> schemes;
  for (const char* text :
       {"fp32", "bf16", "int8", "int4:period=1", "int4", "int4:period=32", "int4:axis=value", "dsq",
        "pace-4", "pace-4-8", "pace-4-8:key_bits=16,value_bits=4", "damp-8", "damp-4"}) {
    schemes.push_back(parse(text));
  }
  return schemes;
}

Settings Scheme::parts() const {
  Settings parts{{"state", kStateNames[static_cast<size_t>(state)]},
                 {"period", period},
                 {"key_bits", int64_t{key_bits}},
                 {"value_bits", int64_t{value_bits}},
                 {"round_prompt", round_prompt}};
  if (state != StateType::integer) return parts;
  parts = parts.with(quantizer.options());
  if (quantizer.grid == Grid::dsq) {
    parts.erase("axis");
    parts.erase("group");
  }
  parts.set("wide", kWideNames[static_cast<size_t>(wide)]);
  if (wide == Wide::none) return parts;
  if (wide == Wide::heads) parts.set("rotate_wide", rotate_wide);
  return parts.with({{"wide_bits", int64_t{wide_bits}},
                     {"wide_count", wide_count},
                     {"ranking", kRankingNames[static_cast<size_t>(ranking)]}});
}

void Scheme::require_fit(const ModelShape& model) const try {
  if (state != StateType::integer) return;
  const StateShape shape{model.key_dim, model.value_dim};
  Quantizer used = quantizer;
  used.rotate |= wide == Wide::heads && rotate_wide;
  used.require_fit(shape);
  if (wide == Wide::none) return;
  if (ranking == Ranking::authors) {
    used = quantizer;
    used.axis = Axis::value;
    used.require_fit(shape);
  }
  const int64_t available = wide == Wide::heads ? model.value_heads : model.key_dim;
  if (wide_count > available) {
    reject("it widens {} {}, and there are {}", wide_count, kWideNames[static_cast<size_t>(wide)],
           available);
  }
} catch (const InputError& error) {
  reject("scheme {}: {}", name, error.what());
}

int64_t Scheme::wide_count_in(const ModelShape& model) const {
  if (wide == Wide::none) return 0;
  if (wide_count > 0) return wide_count;
  return quarter_of(wide == Wide::heads ? model.value_heads : model.key_dim);
}

StateFormat Scheme::unranked_format(const ModelShape& model) const {
  StateFormat format{{model.key_dim, model.value_dim}, model.value_heads, quantizer, wide_bits};
  const int64_t count = wide_count_in(model);
  for (int64_t head = 0; head < model.value_heads; ++head) {
    if (wide == Wide::heads) format.wide_heads.push_back(head < count);
    for (int64_t row = 0; wide == Wide::rows && row < model.key_dim; ++row)
      format.wide_rows.push_back(row < count);
  }
  return format;
}

std::optional<double> printed_bits(const Scheme& scheme) {
  static const std::map<std::string, double> printed{{"pace-4", 5.03},
                                                     {"pace-4-8", 6.82},
                                                     {"pace-4-8:rotate_wide=true", 6.82},
                                                     {"int4:period=1", 4.60},
                                                     {"int4:period=1,axis=value", 4.60},
                                                     {"int4", 5.28},
                                                     {"int4:axis=value", 5.28},
                                                     {"int4:period=32", 7.64},
                                                     {"int4:period=32,axis=value", 7.64},
                                                     {"dsq", 5.03},
                                                     {"damp-8", 9.90},
                                                     {"damp-4", 6.44}};
  for (const auto& [text, bits] : printed) {
    if (Scheme::parse(text).parts() == scheme.parts()) return bits;
  }
  return std::nullopt;
}

int64_t quarter_of(int64_t count) {
  return std::max<int64_t>(1, std::llrint(static_cast<double>(count) / 4));
}

}  // namespace assay::pace
