#include "assay/properties/engine/operation_json.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>
#include <set>

#include "assay/core/error.h"
#include "assay/core/plugin.h"

namespace assay {
namespace {

using Json = nlohmann::json;
using Names = std::vector<std::string>;

// `names` are in the order of the enumeration.
template <class Enum>
Enum choice_of(const Json& word, const Names& names, const char* what) {
  const auto found = std::ranges::find(names, word.is_string() ? word.get<std::string>() : "");
  if (found == names.end())
    reject("{} is no {}: use {}", word.dump(), what, fmt::join(names, ", "));
  return static_cast<Enum>(found - names.begin());
}

Kind kind_of(const Json& word) {
  return choice_of<Kind>(
      word,
      {"given", "activation", "logit", "weight", "gain", "state", "positive", "log_gate",
       "unit_rows", "fraction", "index", "label", "offsets", "upstream"},
      "kind");
}

AxisRole role_of(const Json& word) {
  return choice_of<AxisRole>(word, {"independent", "summed", "sequential", "channel"}, "role");
}

// Names go into file names, flags and keywords.
std::string checked_name(const std::string& name, std::string_view also_allowed) {
  const auto is_allowed = [&](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
           also_allowed.find(letter) != std::string_view::npos;
  };
  if (name.empty() || std::isalpha(static_cast<unsigned char>(name[0])) == 0 ||
      !std::ranges::all_of(name, is_allowed)) {
    reject("'{}' is no name: start with a letter, and use letters, digits and '{}'", name,
           also_allowed);
  }
  return name;
}

// "fp32[tokens, heads]", or "[tokens, heads]".
void read_text(const Json& json, TensorSpec& spec) {
  const std::string text = json.is_string() ? json.get<std::string>() : "";
  const size_t open = text.find('[');
  if (open == std::string::npos || !text.ends_with(']')) {
    reject("{} is {}: write it as \"[tokens, heads]\" or \"fp32[tokens, heads]\"", spec.name,
           json.dump());
  }
  if (open > 0) spec.dtype = parse_dtype(text.substr(0, open));
  std::string axes = text.substr(open + 1, text.size() - open - 2);
  std::ranges::replace(axes, ',', ' ');
  spec.axes = axes.c_str();
  if (spec.role == Role::input && spec.axes.empty())
    reject("{} has no axes: make it an option", spec.name);
}

void read_fields(const Json& json, TensorSpec& spec) {
  spec.axes = Dims(json.at("axes").get<Names>());
  if (json.contains("dtype")) spec.dtype = parse_dtype(json["dtype"].get<std::string>());
  if (json.contains("kind")) spec.kind = kind_of(json["kind"]);
  if (json.value("is_updated", false)) spec.role = Role::in_out;
  if (json.contains("judge"))
    spec.judge = choice_of<JudgeKind>(json["judge"], {"budget", "exact", "index", "code"}, "judge");
  spec.bound = json.value("bound", "");
  spec.scale = json.value("scale", 1.0);
  spec.centre = json.value("centre", 0.0);
}

TensorSpec parse_tensor(const Json& pair, Role role, Kind kind) {
  TensorSpec spec{.name = checked_name(pair.at(0), "_"), .kind = kind, .role = role};
  (pair.at(1).is_object() ? read_fields : read_text)(pair[1], spec);
  if (spec.dtype == DType::fp64) reject("{} is fp64, but the models work in fp32", spec.name);
  if (spec.axes.size() > ASSAY_MAX_RANK) reject("{} has too many axes", spec.name);
  spec.may_be_fp32 = role == Role::output && !spec.dtype;
  return spec;
}

Option parse_option(const Json& pair) {
  Option option{.name = checked_name(pair.at(0), "_"), .choices = {}, .least = std::nullopt};
  if (!pair.at(1).is_array() || pair[1].empty()) reject("{} needs a list of values", option.name);
  for (const Json& choice : pair[1]) {
    if (!choice.is_primitive() || choice.is_null() || choice.is_string() != pair[1][0].is_string())
      reject("{} cannot take the value {}", option.name, choice.dump());
    option.choices.push_back(value_from_json(choice));
  }
  return option;
}

Integers parse_sizes(const std::string& name, const Json& list) {
  if (!list.is_array()) reject("{} needs a list of values", name);
  for (const Json& size : list) {
    if (!size.is_number_integer() || size < 1 || size > INT32_MAX)
      reject("the size {} cannot be {}: use positive integers", name, size.dump());
  }
  return list.get<Integers>();
}

Axis following_axis(const std::string& symbol, const Json& json) {
  const Json& formula = json.at("follows");
  const Dims factors(formula.at("axes").get<Names>());
  const int64_t times = formula.at("times");
  const int64_t over = formula.at("over");
  const int64_t plus = formula.at("plus");
  if (over < 1) reject("{} cannot be divided by {}", symbol, over);
  Axis axis{"", symbol, role_of(json.at("role"))};
  axis.follows = [=](const Problem& problem) {
    return static_cast<int64_t>(problem.count(factors)) * times / over + plus;
  };
  return axis;
}

Axis parse_axis(const Json& pair) {
  const Json& json = pair.at(1);
  if (json.contains("follows")) return following_axis(pair.at(0), json);
  const std::string name = checked_name(pair.at(0), "_");
  Axis axis{name, name};
  if (json.is_string()) {
    axis.role = role_of(json);
  } else if (json.is_object()) {
    axis.role = role_of(json.at("role"));
    const auto sizes = [&](const char* key) {
      return parse_sizes(name, json.value(key, Json::array()));
    };
    axis.usual = sizes("usual");
    axis.edges = sizes("edges");
    axis.of_models = sizes("of_models");
    if (json.contains("stretched")) axis.stretched = sizes("stretched");
    axis.only = sizes("only");
    axis.least = json.value("least", axis.least);
    axis.multiple_of = std::max<int64_t>(json.value("multiple_of", axis.multiple_of), 1);
    axis.holds = json.value("holds", Names{});
    axis.factors = Dims(json.value("factors", Names{}));
  } else {
    axis.only = parse_sizes(name, json);
    if (axis.only.empty()) reject("{} needs a list of values", name);
  }
  std::ranges::sort(axis.only);
  return axis;
}

template <class Named>
Named& named(std::vector<Named>& items, const std::string& name, const char* list,
             const char* what) {
  const auto found = std::ranges::find(items, name, &Named::name);
  if (found == items.end()) reject("{} names {}, which is no {}", list, name, what);
  return *found;
}

void require_consistent(const Operation& operation) {
  std::set<std::string> taken{"dtype", "layout", "layout_of", "timing", "dense", "candidate"};
  const auto take = [&](const std::string& name) {
    if (!taken.insert(name).second) reject("the name {} is taken", name);
  };
  std::set<std::string> given;
  for (const TensorSpec& spec : operation.tensors) {
    take(spec.name);
    for (const std::string& symbol : spec.axes) {
      const bool is_length =
          std::ranges::all_of(symbol, [](char c) { return c >= '0' && c <= '9'; });
      const bool is_open = spec.role == Role::output && symbol == "?";
      if (!is_length && !is_open && operation.axis_of_symbol(symbol) == nullptr)
        reject("{} has the axis {}, which is no size", spec.name, symbol);
      if (spec.role != Role::output) given.insert(symbol);
    }
    if (spec.is_integral() && spec.bound.empty()) reject("{} needs a bound", spec.name);
  }
  for (const Axis& axis : operation.axes) given.insert(axis.factors.begin(), axis.factors.end());
  for (const Axis& axis : operation.axes) {
    if (!axis.name.empty()) take(axis.name);
    if (!axis.is_derived() && !given.contains(axis.name))
      reject("no input has the axis {}", axis.name);
  }
  for (const Option& option : operation.options) take(option.name);
}

// Every family sees each length of the listed axis that has the most, since tails usually lie
// there.
void add_own_families(const Json& names, Operation& operation) {
  constexpr int kLeastCases = 6;
  const auto swept = std::ranges::max_element(operation.axes, {},
                                              [](const Axis& axis) { return axis.only.size(); });
  for (const Json& name : names) {
    Family& family =
        operation.families.emplace_back(Family{checked_name(name, "_-"), "", kLeastCases});
    if (swept == operation.axes.end() || swept->only.empty()) continue;
    family.cases = std::max(kLeastCases, static_cast<int>(swept->only.size()));
    family.sweeps = {{swept->name, as_values(swept->only)}};
  }
}

}  // namespace

Operation operation_from_json(const std::string& json) try {
  const Json fields = parse_json_object(json, "the operation");
  for (const char* key : {"inputs", "dtypes"}) {
    if (fields.at(key).empty()) reject("{} is empty", key);
  }
  const auto list = [&](const char* key) { return fields.value(key, Json::array()); };
  Operation operation{.name = checked_name(fields.at("name"), "_.-"),
                      .summary = fields.value("summary", "registered by the user"),
                      .dtypes = as_words(fields.at("dtypes")),
                      // Only where the reference has a product does the class matter.
                      .uses_tensor_cores = fields.value("uses_tensor_cores", true),
                      .notes = list("notes")};
  for (const std::string& type : fields.at("dtypes").get<Names>()) {
    if (type != "bf16" && type != "fp16" && type != "fp32")
      reject("dtypes has {}: use bf16, fp16 or fp32", type);
  }
  const Kind kind = list("families").empty() ? Kind::activation : Kind::given;
  for (const Json& pair : list("inputs"))
    operation.tensors.push_back(parse_tensor(pair, Role::input, kind));
  for (const Json& pair : list("kinds"))
    named(operation.tensors, pair.at(0), "kinds", "input").kind = kind_of(pair.at(1));
  for (const Json& pair : list("outputs"))
    operation.tensors.push_back(parse_tensor(pair, Role::output, Kind::given));
  for (const Json& pair : list("sizes")) operation.axes.push_back(parse_axis(pair));
  for (const Json& name : list("independent"))
    named(operation.axes, name, "independent", "size").role = AxisRole::independent;
  for (const Json& pair : list("options")) operation.options.push_back(parse_option(pair));
  if (std::ranges::count(operation.tensors, Role::input, &TensorSpec::role) ==
      std::ssize(operation.tensors)) {
    reject("outputs is empty");
  }
  require_consistent(operation);
  operation.seconds_per_case = fields.value("seconds_per_case", operation.seconds_per_case);
  operation.example = fields.value("example", Json::object()).get<Settings>();
  if (fields.value("keeps_whole", false)) operation.own.cuts = [](const Call&) { return Cuts{}; };
  add_own_families(list("families"), operation);
  for (const Axis& axis : operation.axes) {
    // An axis of length 1 would hide its stride.
    if (!axis.only.empty()) operation.small_case.set(axis.name, axis.only[axis.only.size() / 2]);
  }
  return operation;
} catch (const Json::exception& error) {
  reject("the operation is malformed: {}", error.what());
}

void require_tensors(const Operation& operation, const Problem& problem, const TensorMap& given,
                     bool are_inputs, const std::string& source) {
  Names expected;
  for (const TensorSpec& spec : operation.tensors) {
    if (spec.role == (are_inputs ? Role::output : Role::input)) continue;
    expected.push_back(spec.name);
    if (!given.contains(spec.name)) reject("{}: {} gave no {}", operation.name, source, spec.name);
    const Shape& shape = given.at(spec.name).shape();
    if (shape == problem.shape_of(spec.axes)) continue;
    reject("{}: {} gave {} the shape {}, but [{}] is {}", operation.name, source, spec.name,
           to_string(shape), fmt::join(spec.axes, ", "), to_string(problem.shape_of(spec.axes)));
  }
  for (const auto& item : given) {
    if (std::ranges::count(expected, item.first) > 0) continue;
    reject("{}: {} gave {}, which is none of {}", operation.name, source, item.first,
           fmt::join(expected, ", "));
  }
}

}  // namespace assay
