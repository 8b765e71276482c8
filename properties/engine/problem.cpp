#include "assay/properties/engine/problem.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <numeric>

#include "assay/core/error.h"
#include "assay/core/size_limits.h"
#include "assay/reference/input_checks.h"

namespace assay {
namespace {

bool is_number(const std::string& symbol) {
  return std::isdigit(static_cast<unsigned char>(symbol.front())) != 0;
}

int64_t checked(const std::string& name, double size, int64_t least, int64_t most = INT32_MAX) {
  if (size >= static_cast<double>(least) && size <= static_cast<double>(most))
    return static_cast<int64_t>(size);
  reject("{} is {:.0f}, but must be from {} to {}", name, size, least, most);
}

const TensorSpec* offsets_of(const Operation& operation) {
  const auto found = std::ranges::find(operation.tensors, Kind::offsets, &TensorSpec::kind);
  return operation.packing && found != operation.tensors.end() ? &*found : nullptr;
}

void set_lengths(const Packing& packing, Integers lengths, Problem& problem) {
  problem.sizes[packing.tokens] = std::reduce(lengths.begin(), lengths.end());
  if (!packing.sequences.empty()) {
    const int64_t count = std::ssize(lengths);
    const int64_t known = problem.sizes.try_emplace(packing.sequences, count).first->second;
    if (known != count) reject("there are {} sequences, but states for {}", count, known);
  }
  problem.lengths = std::move(lengths);
}

// One of a product's factors may be unknown, and is then found.
void multiply(const Operation& operation, const Axis& axis, Problem& problem) {
  Dims known;
  std::string unknown;
  std::vector<std::string> words;
  for (const std::string& factor : axis.factors) {
    if (is_number(factor) || problem.sizes.contains(factor)) {
      known.push_back(factor);
      const Axis* of = operation.axis_of_symbol(factor);
      words.push_back(of == nullptr ? factor : fmt::format("{} {}", problem[factor], of->name));
    } else {
      unknown = factor;
    }
  }
  const std::string& name = axis.name.empty() ? axis.symbol : axis.name;
  const int64_t product = checked(name, problem.count(known), 0, int64_t{1} << 40);
  const int64_t size = problem.sizes.try_emplace(axis.symbol, product).first->second;
  if (unknown.empty() && size != product) {
    reject("{} is {}, but the {} is {}", fmt::join(words, " times "), product, name, size);
  }
  if (unknown.empty()) return;
  if (product > 0 && size % product != 0)
    reject("the {} do not divide the {} of {}", fmt::join(words, " times "), name, size);
  problem.sizes[unknown] = product > 0 ? size / product : 1;
}

// `source` names the tensor that gave each size.
void derive(const Operation& operation, const std::map<std::string, std::string>& source,
            Problem& problem) {
  for (const Axis& axis : operation.axes) {
    if (!axis.factors.empty()) multiply(operation, axis, problem);
    if (!axis.follows) continue;
    const int64_t size = axis.follows(problem);
    if (size < (axis.may_be_empty ? 0 : 1)) reject("these sizes leave no room for {}", axis.symbol);
    const int64_t known = problem.sizes.try_emplace(axis.symbol, size).first->second;
    if (known == size) continue;
    reject("{} has {} = {}, but the other sizes and options make that {}",
           source.contains(axis.symbol) ? source.at(axis.symbol) : "the case", axis.symbol, known,
           size);
  }
  for (const Axis& axis : operation.axes) {
    const auto size = problem.sizes.find(axis.symbol);
    if (size == problem.sizes.end() || axis.name.empty()) continue;
    if (size->second % axis.multiple_of != 0) {
      reject("{} is {}, but must be a multiple of {}", axis.name, size->second, axis.multiple_of);
    }
    problem.settings.set(axis.name, size->second);
  }
}

void bind(const Operation& operation, const TensorSpec& spec,
          std::map<std::string, std::string>& source, Problem& problem) {
  const std::string axes = fmt::format("[{}]", fmt::join(spec.axes, ", "));
  const TensorMap& inputs = problem.call.inputs;
  if (is_floating(spec.type_for(DType::fp32))) {
    floating_tensor(inputs, spec.name, spec.axes.size(), axes.c_str());
  } else if (!inputs.contains(spec.name)) {
    reject("the input {} is missing: it has shape {}", spec.name, axes);
  }
  const Shape& shape = inputs.at(spec.name).shape();
  const auto refuse = [&](const std::string& rule) {
    reject("{} has shape {}, but {}", spec.name, to_string(shape), rule);
  };
  if (shape.size() != spec.axes.size()) refuse("must be " + axes);
  for (size_t i = 0; i < shape.size(); ++i) {
    const std::string& symbol = spec.axes[i];
    if (!is_number(symbol) && problem.sizes.emplace(symbol, shape[i]).second)
      source[symbol] = spec.name;
    if (problem[symbol] != shape[i])
      refuse(fmt::format("must be {} with {} = {}", axes, symbol, problem[symbol]));
    const Axis* axis = operation.axis_of_symbol(symbol);
    if (shape[i] == 0 && axis != nullptr && !axis->may_be_empty)
      refuse(symbol + " must be at least 1");
  }
}

void check_indices(const Operation& operation, const TensorSpec& spec, const Problem& problem) {
  const Tensor& tensor = problem.call.inputs.at(spec.name);
  const Integers values = integers_of(tensor.reshaped({tensor.size()}), spec.name);
  if (spec.bound.empty()) return;
  const int64_t bound = problem[spec.bound];
  if (spec.kind == Kind::label) return require_labels(values, bound);
  const Axis* axis = operation.axis_of_symbol(spec.bound);
  for (const int64_t value : values) {
    if (value >= 0 && value < bound) continue;
    reject("{} holds {}, but there are {} {}", spec.name, value, bound,
           axis == nullptr ? "places" : axis->name);
  }
}

// Checks the names in the call, and fills in its options and the optional tensors' flags.
void read_options(const Operation& operation, Problem& problem) {
  Call& call = problem.call;
  std::vector<std::string> inputs;
  for (const TensorSpec& spec : operation.tensors) {
    if (spec.role == Role::output || std::ranges::count(inputs, spec.name) > 0) continue;
    inputs.push_back(spec.name);
    // Python and plain files make an option of a tensor with no axes.
    if (spec.axes.empty() && spec.kind != Kind::offsets && call.options.has(spec.name)) {
      const DType type = spec.type_for(DType::fp32);
      call.inputs[spec.name] =
          Tensor(is_floating(type) ? DType::fp64 : type, {}, {call.options.number(spec.name)});
      call.options.erase(spec.name);
    }
    for (const auto& [flag, value] : spec.when) {
      if (operation.option(flag) != nullptr) continue;
      const bool was_set = problem.settings.has(flag) && problem.settings.flag(flag);
      problem.settings.set(flag, was_set || call.inputs.contains(spec.name));
    }
  }
  std::vector<std::string> options;
  options.reserve(operation.options.size());
  for (const Option& option : operation.options) options.push_back(option.name);
  require_known_names(call.inputs, inputs, call.options, options);
  for (const Option& option : operation.options) {
    if (!call.options.has(option.name) && !option.on_request) {
      if (!option.fallback || (option.matters && option.matters(call)))
        reject("the option {} is missing", option.name);
      call.options.set(option.name, *option.fallback);
    }
    const bool is_given = call.options.has(option.name);
    problem.settings.set(option.name, is_given ? call.options.at(option.name) : option.choices[0]);
    option.check(problem.settings);
  }
}

// An output can be far larger than the inputs: a few bytes of offsets ask for any number of rows.
void require_room(const Operation& operation, const Problem& problem) {
  // A reference holds an element several times over, in fp64.
  constexpr double kBytesPerElement = 32;
  double elements = 0;
  for (const TensorSpec& spec : operation.tensors) {
    if (spec.role == Role::output) elements += problem.elements(spec);
  }
  require_memory("the reference", kBytesPerElement * elements, case_memory_limit());
}

void read_lengths(const Operation& operation, Problem& problem) {
  const Packing& packing = *operation.packing;
  const std::string& name = offsets_of(operation)->name;
  const auto known = problem.sizes.find(packing.tokens);
  const auto tokens = known == problem.sizes.end() ? std::nullopt : std::optional(known->second);
  const auto offsets = problem.call.inputs.find(name);
  if (offsets != problem.call.inputs.end()) {
    set_lengths(packing, lengths_from(integers_of(offsets->second, name), tokens), problem);
  } else if (tokens && !packing.is_required) {
    set_lengths(packing, {*tokens}, problem);
  } else {
    reject("the input {} is missing: it gives the number of tokens", name);
  }
}

void draw_lengths(const Operation& operation, Problem& problem) {
  const Integers lengths = problem.settings.integers("lengths");
  Integers offsets{0};
  for (const int64_t length : lengths) {
    const int64_t end = offsets.back() + checked("a length", static_cast<double>(length), 0);
    offsets.push_back(checked("tokens", static_cast<double>(end), 0));
  }
  const TensorSpec& spec = *offsets_of(operation);
  const bool packed = spec.is_present(problem.settings);
  set_lengths(*operation.packing, packed ? lengths : Integers{offsets.back()}, problem);
  if (packed) problem.call.inputs[spec.name] = tensor_of(offsets, *spec.dtype);
}

}  // namespace

int64_t Problem::operator[](const std::string& symbol) const {
  return is_number(symbol) ? std::stoll(symbol) : sizes.at(symbol);
}

Shape Problem::shape_of(const Dims& axes) const {
  Shape shape;
  for (const std::string& symbol : axes) shape.push_back((*this)[symbol]);
  return shape;
}

double Problem::count(const Dims& axes) const {
  double product = 1;
  for (const std::string& symbol : axes) {
    // The length of an output's axis may be known only once the reference has run.
    if (is_number(symbol) || sizes.contains(symbol))
      product *= static_cast<double>((*this)[symbol]);
  }
  return product;
}

double Problem::elements(const TensorSpec& spec) const {
  return spec.kind != Kind::offsets && spec.is_present(settings) ? count(spec.axes) : 0;
}

double Problem::bytes(const TensorSpec& spec) const {
  return elements(spec) * static_cast<double>(size_of(spec.type_for(input_type)));
}

Problem sized(const Operation& operation, const Settings& knobs) {
  const bool has_own_knobs = static_cast<bool>(operation.own.with_traits);
  Problem problem{.settings = has_own_knobs ? operation.own.with_traits(knobs) : knobs};
  Settings& settings = problem.settings;
  for (const Knob& knob : operation.knobs) {
    if (knob.on_request && !settings.has(knob.name)) settings.set(knob.name, knob.choices.front());
  }
  if (settings.has("dtype")) problem.input_type = parse_dtype(settings.text("dtype"));
  for (const Option& option : operation.options) {
    option.check(settings);
    if (!option.on_request || settings.at(option.name) != option.choices.front())
      problem.call.options.set(option.name, settings.at(option.name));
  }
  for (const Axis& axis : operation.axes) {
    if (axis.symbol.empty() || axis.name.empty()) continue;
    if (has_own_knobs) {
      problem.sizes[axis.symbol] = settings.integer(axis.name);
    } else if (operation.knob(axis.name) != nullptr) {
      const auto size = static_cast<double>(settings.integer(axis.name));
      problem.sizes[axis.symbol] = axis.only.empty()
                                       ? checked(axis.name, size, 1)
                                       : checked(axis.name, size, axis.least, axis.only.back());
    }
  }
  if (operation.packing && !has_own_knobs) draw_lengths(operation, problem);
  derive(operation, {}, problem);
  return problem;
}

Problem parse(const Operation& operation, const Call& call) {
  operation.check_conventions(call.conventions);
  Problem problem{.call = call};
  read_options(operation, problem);
  std::map<std::string, std::string> source;
  std::optional<DType> input_type;
  // An upstream gradient has the shape that the others make, and cannot decide it.
  const auto bind_inputs = [&](bool upstream) {
    for (const TensorSpec& spec : operation.tensors) {
      if (spec.role == Role::output || spec.kind == Kind::offsets ||
          (spec.kind == Kind::upstream) != upstream || !spec.is_present(problem.settings)) {
        continue;
      }
      bind(operation, spec, source, problem);
      if (!spec.dtype && !input_type) input_type = problem.call.inputs.at(spec.name).dtype();
    }
  };
  bind_inputs(false);
  for (const Axis& axis : operation.axes) {
    if (!axis.symbol.empty() && operation.option(axis.name) != nullptr)
      problem.sizes[axis.symbol] = problem.settings.integer(axis.name);
  }
  if (operation.own.relate) operation.own.relate(problem);
  if (operation.packing) read_lengths(operation, problem);
  derive(operation, source, problem);
  bind_inputs(true);
  for (const TensorSpec& spec : operation.tensors) {
    if (spec.is_integral() && spec.kind != Kind::offsets && call.inputs.contains(spec.name))
      check_indices(operation, spec, problem);
  }
  if (operation.packing && operation.packing->is_required) require_room(operation, problem);
  problem.input_type = input_type.value_or(parse_dtype(std::get<std::string>(operation.dtypes[0])));
  if (input_type) problem.settings.set("dtype", std::string(name_of(*input_type)));
  return problem;
}

std::optional<Integers> packed_lengths(const Operation& operation, const Call& call) {
  const TensorSpec* spec = offsets_of(operation);
  if (spec == nullptr || !call.inputs.contains(spec->name)) return std::nullopt;
  return lengths_from(integers_of(call.inputs.at(spec->name), spec->name), std::nullopt);
}

}  // namespace assay
