#include "assay/properties/ncp/operation.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "assay/core/error.h"
#include "assay/core/size_limits.h"
#include "assay/reference/input_checks.h"

namespace assay::ncp {
namespace {

constexpr int64_t kLargestOption = int64_t{1} << 31;
// An element's share of the reference's memory: it is held several times over, in fp64.
constexpr double kBytesPerElement = 32;

void bind_axes(const Input& input, Problem& problem) {
  const std::string axes = fmt::format("[{}]", fmt::join(input.axes, ", "));
  const TensorMap& inputs = problem.call.inputs;
  if (!is_integral(input.kind)) {
    floating_tensor(inputs, input.name, input.axes.size(), axes.c_str());
  } else if (!inputs.contains(input.name)) {
    reject("the input {} is missing: it has shape {}", input.name, axes);
  }
  const Shape& shape = inputs.at(input.name).shape();
  if (shape.size() != input.axes.size()) {
    reject("{} has shape {}, but must be {}", input.name, to_string(shape), axes);
  }
  for (size_t i = 0; i < shape.size(); ++i) {
    const char axis = input.axes[i];
    const int64_t known = problem.sizes.try_emplace(axis, shape[i]).first->second;
    if (known != shape[i]) {
      reject("{} has shape {}, but must be {} with {} = {}", input.name, to_string(shape), axes,
             axis, known);
    }
    if (known == 0 && axis != 'T' && axis != 'M') {
      reject("{} has shape {}, but {} must be at least 1", input.name, to_string(shape), axis);
    }
  }
}

void relate_widths(Problem& problem) {
  std::map<char, int64_t>& sizes = problem.sizes;
  if (problem.call.options.has("segments")) sizes['S'] = problem.call.options.integer("segments");
  if (sizes.contains('c') && sizes['c'] % 2 != 0 && problem.call.options.has("base")) {
    reject("x has heads of {} channels, and RoPE needs an even number", sizes['c']);
  }
  if (!sizes.contains('S')) return;
  const int64_t segments = sizes['S'];
  if (!sizes.contains('d')) sizes['d'] = segments * sizes['w'];
  if (sizes['d'] % segments != 0) {
    reject("the {} segments do not divide the width of {}", segments, sizes['d']);
  }
  if (sizes.try_emplace('w', sizes['d'] / segments).first->second * segments != sizes['d']) {
    reject("codebook has {} segments of {} channels, but the width is {}", segments, sizes['w'],
           sizes['d']);
  }
}

void find_documents(const Operation& operation, Problem& problem) {
  std::map<char, int64_t>& sizes = problem.sizes;
  const Call& call = problem.call;
  const auto tokens = sizes.contains('T') ? std::optional(sizes['T']) : std::nullopt;
  if (call.inputs.contains("cu_seqlens")) {
    problem.documents =
        Documents::from_offsets(integers_of(call.inputs.at("cu_seqlens"), "cu_seqlens"), tokens);
  } else if (operation.packing == Packing::required) {
    reject("the input cu_seqlens is missing: it gives the number of tokens");
  } else if (operation.packing == Packing::optional) {
    problem.documents = Documents({tokens ? *tokens : sizes['M'] * call.options.integer("span")});
  } else {
    return;
  }
  sizes['T'] = problem.documents.rows();
  if (!call.options.has("span")) return;
  const int64_t span = call.options.integer("span");
  const int64_t concepts = problem.documents.concepts(span).rows();
  if (sizes.try_emplace('M', concepts).first->second != concepts) {
    reject("predicted has {} rows, but these {} tokens make {} concepts at a span of {}",
           sizes['M'], sizes['T'], concepts, span);
  }
}

// An output can be far larger than the inputs: a few bytes of cu_seqlens ask for any number of
// rows, and the fused head makes all its logits here.
void require_room(const Operation& operation, const Problem& problem) {
  double elements = problem.sizes.contains('V') ? problem.count("TV") : 0;
  for (const Output& output : operation.outputs) elements += problem.count(output.axes);
  require_memory("the reference", kBytesPerElement * elements, case_memory_limit());
}

void check_integers(const Input& input, const Problem& problem) {
  const Tensor& tensor = problem.call.inputs.at(input.name);
  const Integers values = integers_of(tensor.reshaped({tensor.size()}), input.name);
  if (input.kind == Kind::labels) return require_labels(values, problem['V']);
  for (const int64_t value : values) {
    if (value >= 0 && value < problem['N']) continue;
    reject("{} holds {}, but there are {} codewords", input.name, value, problem['N']);
  }
}

}  // namespace

const char* size_name(char axis) {
  static const std::map<char, const char*> names{
      {'T', "tokens"},     {'M', "concepts"},   {'d', "width"},   {'S', "segments"},
      {'N', "codewords"},  {'w', "channels"},   {'J', "sources"}, {'H', "heads"},
      {'c', "head_width"}, {'V', "vocabulary"}, {'R', "rows"},    {'C', "columns"}};
  return names.at(axis);
}

std::optional<DType> fixed_type(const Input& input) {
  if (is_integral(input.kind)) return input.kind == Kind::labels ? DType::int64 : DType::int32;
  if (is_updated(input.kind) || input.axes.empty()) return DType::fp32;
  return std::nullopt;
}

Shape Problem::shape_of(const std::string& axes) const {
  Shape shape;
  for (const char axis : axes) shape.push_back(sizes.at(axis));
  return shape;
}

double Problem::count(const std::string& axes) const {
  double product = 1;
  for (const char axis : axes) product *= static_cast<double>(sizes.at(axis));
  return product;
}

Var Arguments::gain(const std::string& name) const {
  const Var& weight = vars.at(name);
  return problem.norm.adds_one ? weight + 1.0 : weight;
}

Integers Arguments::integers(const std::string& name) const {
  const Tensor& tensor = problem.call.inputs.at(name);
  return integers_of(tensor.reshaped({tensor.size()}), name);
}

void check_option(const Option& option, const Settings& options) {
  const Value& kind = option.choices.front();
  if (std::holds_alternative<std::string>(kind)) {
    std::vector<std::string> words;
    words.reserve(option.choices.size());
    for (const Value& word : option.choices) words.push_back(std::get<std::string>(word));
    option_choice(options, option.name, words);
  } else if (std::holds_alternative<bool>(kind)) {
    options.flag(option.name);
  } else {
    const double value = std::holds_alternative<int64_t>(kind)
                             ? static_cast<double>(options.integer(option.name))
                             : options.number(option.name);
    if (value >= option.least && value <= kLargestOption) return;
    reject("the option {} is {}, but must be from {} to {}", option.name, value, option.least,
           kLargestOption);
  }
}

NormConventions conventions_of(const Operation& operation, const Settings& conventions) {
  if (!operation.norm_gain && !conventions.empty()) {
    reject("{} has no conventions to choose", operation.name);
  }
  const NormConventions parsed = NormConventions::parse(conventions);
  if (parsed.adds_one && operation.norm_gain->empty()) reject("{} has no gain", operation.name);
  return parsed;
}

Problem parse(const Operation& operation, const Call& call) {
  Problem problem{.call = call, .norm = conventions_of(operation, call.conventions)};
  Settings& options = problem.call.options;
  std::vector<std::string> input_names;
  for (const Input& input : operation.inputs) {
    input_names.push_back(input.name);
    // Python and plain files make an option of a tensor with no axes.
    if (!input.axes.empty() || !options.has(input.name)) continue;
    problem.call.inputs[input.name] = Tensor(DType::fp64, {}, {options.number(input.name)});
    options.erase(input.name);
  }
  if (operation.packing != Packing::none) input_names.emplace_back("cu_seqlens");
  std::vector<std::string> option_names;
  option_names.reserve(operation.options.size());
  for (const Option& option : operation.options) option_names.push_back(option.name);
  require_known_names(problem.call.inputs, input_names, options, option_names);

  for (const Option& option : operation.options) {
    if (!options.has(option.name)) {
      if (!option.fallback || (option.matters && option.matters(call))) {
        reject("the option {} is missing", option.name);
      }
      options.set(option.name, *option.fallback);
    }
    check_option(option, options);
  }
  for (const Input& input : operation.inputs) {
    if (input.kind != Kind::upstream) bind_axes(input, problem);
  }
  relate_widths(problem);
  find_documents(operation, problem);
  for (const Input& input : operation.inputs) {
    if (input.kind == Kind::upstream) bind_axes(input, problem);
    if (is_integral(input.kind)) check_integers(input, problem);
  }
  if (operation.packing == Packing::required) require_room(operation, problem);
  return problem;
}

DType input_type(const Operation& operation, const Call& call) {
  const auto first = std::ranges::find_if_not(operation.inputs, is_updated, &Input::kind);
  return call.inputs.at(first->name).dtype();
}

TensorMap solve(const Operation& operation, const Problem& problem, Tape& tape) {
  require_room(operation, problem);
  const TensorMap& inputs = problem.call.inputs;
  Arguments arguments{problem, problem.call.options, {}};
  for (const Input& input : operation.inputs) {
    if (is_integral(input.kind) || input.kind == Kind::upstream) continue;
    arguments.vars[input.name] =
        tape.input(inputs.at(input.name), operation.is_backward && input.has_gradient);
  }
  const Vars computed = operation.compute(arguments);
  if (operation.is_backward) {
    tape.backward(computed.front(), inputs.at(operation.inputs.back().name));
  }
  TensorMap results;
  for (const Output& output : operation.outputs) {
    const Tensor values = operation.is_backward ? tape.gradient(arguments[output.name.substr(2)])
                                                : tape.value(computed.front());
    results[output.name] = values.reshaped(problem.shape_of(output.axes));
  }
  auto next = computed.begin();
  for (const Input& input : operation.inputs) {
    if (is_updated(input.kind)) results[input.name] = tape.value(*next++);
  }
  return results;
}

}  // namespace assay::ncp
