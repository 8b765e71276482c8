#include "assay/python/kernel.h"

#include <nanobind/stl/string.h>

#include <span>

#include "assay/python/arrays.h"

namespace assay::python {
namespace {

namespace nb = nanobind;

struct Binding {
  explicit Binding(nb::handle python_kernel)
      : kernel(nb::borrow(python_kernel)),
        name(nb::cast<std::string>(kernel.attr("name"))),
        declaration(nb::cast<std::string>(kernel.attr("declaration"))),
        gpu_index(nb::cast<int>(kernel.attr("gpu_index"))) {}

  nb::object kernel;
  std::string name;
  std::string declaration;
  int gpu_index;
};

// An exception that is no Exception, such as KeyboardInterrupt, passes through the engine.
assay_status call_method(const Binding& binding, const assay_call* call, const char* name,
                         const auto&... arguments) {
  try {
    binding.kernel.attr(name)(arguments..., reinterpret_cast<uintptr_t>(call->stream));
    return ASSAY_OK;
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    const auto text = nb::cast<std::string>(binding.kernel.attr("explain")(error.value()));
    const bool declined = nb::cast<bool>(binding.kernel.attr("is_decline")(error.value()));
    return assay_explain(call, declined ? ASSAY_DECLINED : ASSAY_FAILED, text.c_str());
  }
}

assay_status run(void* context, const assay_call* call) {
  const Binding& binding = *static_cast<Binding*>(context);
  throw_if_interrupted();
  const nb::dict tensors;
  for (const assay_tensor& tensor : std::span(call->tensors, call->tensor_count)) {
    tensors[tensor.name] = to_view(tensor, call->stream != nullptr, binding.gpu_index);
  }
  const nb::dict options;
  for (const assay_option& option : std::span(call->options, call->option_count)) {
    options[option.name] = option.value;
  }
  return call_method(binding, call, "run", tensors, options);
}

assay_status finish(void* context, const assay_call* call) {
  return call_method(*static_cast<Binding*>(context), call, "finish");
}

}  // namespace

Kernel to_kernel(nb::handle python_kernel) {
  const auto binding = std::make_shared<Binding>(python_kernel);
  Kernel kernel{.address = nb::cast<std::string>(python_kernel.attr("address")), .owner = binding};
  kernel.functions.name = binding->name.c_str();
  kernel.functions.declaration = binding->declaration.c_str();
  kernel.functions.run = run;
  kernel.functions.read_state = finish;
  kernel.functions.context = binding.get();
  kernel.start_job = [binding] { binding->kernel.attr("start_job")(); };
  return kernel;
}

void throw_if_interrupted() {
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

}  // namespace assay::python
