// An operation that is given by a PyTorch reference. It holds no Python object, since it outlives
// the interpreter: it finds its other half in assay._torch_reference.operation, by its name.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <nlohmann/json.hpp>

#include "assay/core/error.h"
#include "assay/properties/catalogue.h"
#include "assay/properties/engine/engine_families.h"
#include "assay/properties/engine/hard_values.h"
#include "assay/properties/engine/operation_json.h"
#include "assay/python/arrays.h"
#include "assay/python/parts.h"

namespace assay::python {
namespace {

namespace nb = nanobind;
using Words = std::vector<std::string>;
using Families = std::vector<std::pair<std::string, std::string>>;

// The engine lets a stretched case take six seconds, and a whole check should take about ten.
constexpr double kHaste = 4;
constexpr int64_t kChunk = 64;  // Of most chunked kernels.

template <class... Arguments>
nb::object ask(const std::string& name, const char* method, const Arguments&... arguments) {
  try {
    const nb::object all =
        nb::module_::import_("assay._torch_reference.operation").attr("REGISTERED");
    return all[name.c_str()].attr(method)(arguments...);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    reject("{}", nb::str(error.value()).c_str());
  }
}

TensorMap solve(const Operation& operation, const Call& call,
                const std::optional<HonestModel>& model) {
  const nb::dict inputs = to_views(call.inputs);
  const std::string level(model ? name_of(model->precision.level) : "");
  return to_tensors(
      nb::cast<nb::dict>(ask(operation.name, "solve", inputs, level, model ? model->index : 0)));
}

TensorTypes outputs_of(const std::string& name, const Call& call) {
  using Listed = std::map<std::string, std::pair<std::string, Shape>>;
  TensorTypes types;
  for (const auto& [output, type] : nb::cast<Listed>(ask(name, "outputs", to_views(call.inputs))))
    types[output] = {parse_dtype(type.first), type.second};
  return types;
}

void amend(const std::string& name, Call& call, const Recipe& recipe) {
  const nb::object changed = ask(name, "amend", to_views(call.inputs), recipe.family, recipe.seed);
  for (const auto& [input, tensor] : to_tensors(nb::cast<nb::dict>(changed)))
    call.inputs[input] = tensor;
}

std::optional<Complaint> judge_indices(const std::string& name, const Call& call,
                                       const TensorMap& outputs, const Precision& precision) {
  const auto found = nb::cast<std::optional<std::tuple<std::string, std::string, int64_t>>>(
      ask(name, "judge", to_views(call.inputs), to_views(outputs),
          std::string(name_of(precision.level))));
  if (!found) return std::nullopt;
  const auto& [output, fault, index] = *found;
  const Tensor& given = outputs.at(output);
  const std::string place =
      find_operation(name, operations()).locate(call, output, given.shape(), index);
  return Complaint{output, fmt::format("{} {}", output, fault),
                   fmt::format("starts at {}: it is {}", place, given.get(index))};
}

void add_callbacks(Operation& operation) {
  const std::string name = operation.name;
  Extras& own = operation.own;
  operation.forms = call_by_call(solve);
  own.outputs = std::bind_front(outputs_of, name);
  own.amend = std::bind_front(amend, name);
  own.judge = std::bind_front(judge_indices, name);
  own.refusal = [name](const Call& call) {
    return nb::cast<std::optional<std::string>>(ask(name, "refusal", to_views(call.inputs)));
  };
  own.advice = [name](const Calls& calls) {
    return nb::cast<Words>(ask(name, "advice", to_views(calls.front().inputs)));
  };
  own.seconds_to_judge = [name](const Settings& knobs) {
    return kHaste * nb::cast<double>(ask(name, "seconds", nlohmann::json(knobs).dump()));
  };
  operation.seconds_per_case *= kHaste;
}

// `own` has each family's name and summary. The first is the example itself.
void add_families(const Families& own, Operation& operation) {
  constexpr double kMostSeconds = 10 * kHaste;
  for (const auto& [name, summary] : own) operation.families.push_back({name, summary, 6});
  Family& example = operation.families.front();
  example.cases = 1;
  example.prefers = operation.example;
  example.keeps_sizes = operation.seconds_to_judge(operation.example) < kMostSeconds;
  if (std::ranges::count(operation.tensors, Kind::activation, &TensorSpec::kind) > 0)
    operation.families.insert(operation.families.end(), {offset_family(), ties_family()});
  operation.workloads = {{.name = "example",
                          .summary = "ordinary values, at the sizes of the example",
                          .family = "ordinary",
                          .knobs = operation.example}};
}

// A loop takes as long on many heads as on one, and each head is judged alone. So where a family
// needs many tokens, one case with more heads stands for several.
void spare_the_loop(Operation& operation) {
  operation.has_slow_models = true;
  const Settings few_tokens = with_rows(operation, 4);
  if (few_tokens.empty()) return;
  const std::string tokens = few_tokens.begin()->first;
  Settings many_heads;
  for (const Axis& axis : operation.axes) {
    if (axis.role == AxisRole::independent && is_open(operation, axis))
      many_heads.set(axis.name, std::ranges::max(axis.usual));
  }
  for (Family& family : operation.families) {
    const bool is_long = family.prefers.has(tokens) && family.prefers.integer(tokens) > kChunk;
    if (!family.sweeps.empty()) {  // Of layouts.
      family.prefers = family.prefers.with(few_tokens);
    } else if (is_long && !family.keeps_sizes) {
      family.cases = 1;
      family.prefers = family.prefers.with(many_heads);
      // Only where little is forgotten does a third chunk see the first.
      if (family.name != "long" && family.name != "slow-decay")
        family.prefers = family.prefers.with(with_rows(operation, kChunk + 9));
    }
  }
}

void register_reference(const std::string& description, const Families& families, bool loops) {
  Operation operation = operation_from_json(description);
  add_callbacks(operation);
  add_families(families, operation);
  operation = complete(operation);
  if (loops) spare_the_loop(operation);
  // The first failure is the one that is written up, and a plain case explains it best.
  std::ranges::stable_partition(operation.families, [](const Family& family) {
    return family.name != "offset" && family.name != "ties";
  });
  add_operation(operation);
}

}  // namespace

void define_reference_operation(nanobind::module_& module) {
  module.def("register_reference", register_reference);
}

}  // namespace assay::python
