// assay.register. The contract holds no Python object, since it outlives the interpreter: it finds
// the user's functions in assay._operation, by the operation's name.
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>

#include <nlohmann/json.hpp>

#include "assay/core/error.h"
#include "assay/properties/catalogue.h"
#include "assay/properties/engine/user_contract.h"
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
nb::object rounder_of(const UserModel& model) {
  return nb::cpp_function([model](const std::string& kind, const Floats& array) {
    const std::span<float> values(array.data(), array.size());
    if (kind == "operand") {
      model.round_operand(values);
    } else if (kind == "state") {
      model.rounding.carried_state(values);
    } else if (kind == "cancelled") {
      for (float& size : values)
        size = static_cast<float>(model.rounding.cancellation_error(size, -size));
    } else {
      const auto function = kind == "exp" ? &Rounding::exp : &Rounding::rsqrt;
      for (float& value : values) value = (model.rounding.*function)(value);
    }
  });
}

void register_operation(const std::string& description) {
  const UserOperation operation = UserOperation::parse(description);
  const std::string& name = operation.name;
  const auto generate = [name](const std::string& family, uint64_t seed, const Settings& sizes) {
    return ask("generate", name, family, seed, nlohmann::json(sizes).dump());
  };
  const auto solve = [name](const Call& call, const UserModel* model) {
    const std::string options = nlohmann::json(call.options).dump();
    if (model == nullptr) return ask("solve", name, to_numpy(call.inputs), options);
    return ask("solve", name, to_numpy(call.inputs), options, model->index, rounder_of(*model));
  };
  add_contract(make_user_contract(operation, {generate, solve}));
}

}  // namespace

void define_operation(nanobind::module_& module) { module.def("register", register_operation); }

}  // namespace assay::python
