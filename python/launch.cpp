// Runs a built-in kernel on the caller's own memory and stream, for assay.ops.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <array>
#include <map>
#include <stdexcept>
#include <vector>

#include "assay/core/error.h"
#include "assay/properties/catalogue.h"
#include "assay/python/parts.h"

namespace assay::python {
namespace {

namespace nb = nanobind;

void* pointer_to(uintptr_t address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

const assay_kernel& kernel_named(const std::string& name) {
  static std::map<std::string, assay_kernel> loaded;
  if (!loaded.contains(name)) loaded[name] = load_kernels(name).front().functions;
  return loaded.at(name);
}

// `view` is the address, type, shape and strides. They are read where they lie, since copying them
// into containers takes as long as a small kernel.
assay_tensor tensor_of(const char* name, const nb::tuple& view) {
  const auto shape = nb::cast<nb::tuple>(view[2]);
  const auto strides = nb::cast<nb::tuple>(view[3]);
  if (shape.size() > ASSAY_MAX_RANK || strides.size() != shape.size())
    reject("{} has too many axes", name);
  assay_tensor tensor{name,
                      pointer_to(nb::cast<uintptr_t>(view[0])),
                      static_cast<assay_dtype>(parse_dtype(nb::cast<std::string_view>(view[1]))),
                      static_cast<int32_t>(shape.size()),
                      {},
                      {}};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    tensor.shape[axis] = nb::cast<int64_t>(shape[axis]);
    tensor.strides[axis] = nb::cast<int64_t>(strides[axis]);
  }
  return tensor;
}

// `allocate` takes a number of bytes, and returns the address of a workspace.
void launch(const std::string& name, const nb::dict& views, const nb::dict& options,
            uintptr_t stream, const nb::callable& allocate) {
  std::vector<assay_tensor> tensors;
  tensors.reserve(views.size());
  for (const auto& [key, view] : views)
    tensors.push_back(tensor_of(nb::cast<const char*>(key), nb::cast<nb::tuple>(view)));
  std::vector<assay_option> values;
  values.reserve(options.size());
  for (const auto& [key, value] : options)
    values.push_back({nb::cast<const char*>(key), nb::cast<double>(value)});
  std::array<char, 256> message{};
  assay_call call{
      tensors.data(), tensors.size(), values.data(), values.size(), pointer_to(stream), nullptr, 0,
      message.data(), message.size()};

  const assay_kernel& kernel = kernel_named(name);
  if (kernel.workspace_bytes != nullptr)
    call.workspace_bytes = kernel.workspace_bytes(kernel.context, &call);
  if (call.workspace_bytes > 0)
    call.workspace = pointer_to(nb::cast<uintptr_t>(allocate(call.workspace_bytes)));
  const nb::gil_scoped_release unlocked;
  const assay_status status = kernel.run(kernel.context, &call);
  if (status == ASSAY_DECLINED) reject("{}", message.data());
  if (status != ASSAY_OK)
    throw std::runtime_error(fmt::format("{} failed: {}", name, message.data()));
}

}  // namespace

void define_launch(nanobind::module_& module) { module.def("launch", launch); }

}  // namespace assay::python
