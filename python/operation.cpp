// assay.register. The operation holds no Python object, since it outlives the interpreter: it finds
// the user's functions in assay._operation, by the operation's name.
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>

#include <nlohmann/json.hpp>

#include "assay/core/error.h"
#include "assay/properties/catalogue.h"
#include "assay/properties/engine/operation_json.h"
#include "assay/python/arrays.h"
#include "assay/python/parts.h"

namespace assay::python {
namespace {

namespace nb = nanobind;
using Floats = nb::ndarray<float, nb::c_contig, nb::device::cpu>;

template <class... Arguments>
TensorMap ask(const char* function, const Arguments&... arguments) {
  try {
    const nb::object answer = nb::module_::import_("assay._operation").attr(function)(arguments...);
    return to_tensors(nb::cast<nb::dict>(answer));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    reject("{}", nb::str(error.value()).c_str());
  }
}

// A function that changes an array in place, by one of the model's roundings.
nb::object rounder_of(const Rounding& rounding) {
  return nb::cpp_function([rounding](const std::string& kind, const Floats& array) {
    const std::span<float> values(array.data(), array.size());
    if (kind == "operand") {
      rounding.library_operand(values);
    } else if (kind == "state") {
      rounding.stored(values);
    } else if (kind == "cancelled") {
      for (float& size : values)
        size = static_cast<float>(rounding.cancellation_error(size, -size));
    } else {
      const auto function = kind == "exp" ? &Rounding::exp : &Rounding::rsqrt;
      for (float& value : values) value = (rounding.*function)(value);
    }
  });
}

Calls generate(const Operation& operation, const Recipe& recipe) {
  const Problem problem = sized(operation, recipe.knobs);
  Call call = problem.call;
  call.inputs = ask("generate", operation.name, recipe.family, recipe.seed,
                    nlohmann::json(problem.sizes).dump());
  require_tensors(operation, problem, call.inputs, true, "the family " + recipe.family);
  for (auto& [name, tensor] : call.inputs)
    tensor = tensor.to(operation.tensor(name)->type_for(problem.input_type));
  return {call};
}

TensorMap solve(const Operation& operation, const Call& call,
                const std::optional<HonestModel>& model) {
  const Problem problem = parse(operation, call);
  const std::string options = nlohmann::json(call.options).dump();
  const nb::dict inputs = to_numpy(call.inputs);
  TensorMap results =
      model ? ask("solve", operation.name, inputs, options, model->index,
                  rounder_of({model->precision.level, problem.input_type, model->index}))
            : ask("solve", operation.name, inputs, options);
  require_tensors(operation, problem, results, false, "the reference");
  return results;
}

void register_operation(const std::string& description) {
  Operation operation = operation_from_json(description);
  operation.forms = call_by_call(solve);
  for (TensorSpec& spec : operation.tensors) {
    if (!spec.judge)
      spec.judge = is_floating(spec.type_for(DType::fp32)) ? JudgeKind::budget : JudgeKind::exact;
  }
  if (!operation.families.empty())
    operation.own.generate = std::bind_front(generate, complete(operation));
  add_operation(complete(operation));
}

}  // namespace

void define_operation(nanobind::module_& module) { module.def("register", register_operation); }

}  // namespace assay::python
