#include "assay/python/kernel.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <span>

#include "assay/core/error.h"
#include "assay/core/files.h"
#include "assay/core/safetensors.h"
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

std::string write_script(const Binding& binding, const std::filesystem::path& saved,
                         const TensorFile& judged) try {
  const nb::dict views;
  for (const auto& [name, tensor] : judged.tensors) {
    // The script's writer only reads it.
    assay_tensor view{.name = name.c_str(),
                      .data = const_cast<std::byte*>(tensor.bytes().data()),
                      .dtype = static_cast<assay_dtype>(tensor.dtype()),
                      .rank = static_cast<int32_t>(tensor.shape().size()),
                      .shape = {},
                      .strides = {}};
    std::ranges::copy(tensor.shape(), view.shape);
    std::ranges::copy(contiguous_strides(tensor.shape()), view.strides);
    views[name.c_str()] = to_view(view, false, 0);
  }
  const nb::object script =
      binding.kernel.attr("script_for")(saved, views, judged.metadata.at("contents"));
  if (script.is_none()) return "";
  const auto path = nb::cast<std::filesystem::path>(script[0]);
  write_safetensors(std::filesystem::path(path).replace_extension(".tensors"),
                    {.tensors = to_tensors(nb::cast<nb::dict>(script[2])), .metadata = {}});
  write_text(path, nb::cast<std::string>(script[1]));
  return path.string();
} catch (const nb::python_error& error) {
  if (!error.matches(PyExc_Exception)) throw;
  reject("{}", nb::str(error.value()).c_str());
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
  kernel.write_script = [binding](const std::filesystem::path& saved, const TensorFile& judged) {
    return write_script(*binding, saved, judged);
  };
  kernel.returned_type = [binding](const std::string& output) {
    const auto type = nb::cast<std::string>(binding->kernel.attr("returned_type")(output));
    return type.empty() ? std::nullopt : std::optional(parse_dtype(type));
  };
  return kernel;
}

void throw_if_interrupted() {
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

}  // namespace assay::python
