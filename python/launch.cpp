// Runs a built-in kernel on the caller's own memory and stream, for assay.ops.
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "assay/core/error.h"
#include "assay/properties/catalogue.h"
#include "assay/python/parts.h"

namespace assay::python {
namespace {

namespace nb = nanobind;

// Address, type, shape and strides.
using View = std::tuple<uintptr_t, std::string, Shape, Shape>;

void* pointer_to(uintptr_t address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

const assay_kernel& kernel_named(const std::string& name) {
  static std::map<std::string, assay_kernel> loaded;
  if (!loaded.contains(name)) loaded[name] = load_kernels(name).front().functions;
  return loaded.at(name);
}

// `allocate` takes a number of bytes, and returns the address of a workspace.
void launch(const std::string& name, const std::map<std::string, View>& views,
            const std::map<std::string, double>& options, uintptr_t stream,
            const nb::callable& allocate) {
  std::vector<assay_tensor> tensors;
  for (const auto& [key, view] : views) {
    const auto& [address, dtype, shape, strides] = view;
    if (shape.size() > ASSAY_MAX_RANK || strides.size() != shape.size())
      reject("{} has too many axes", key);
    assay_tensor& tensor =
        tensors.emplace_back(assay_tensor{key.c_str(),
                                          pointer_to(address),
                                          static_cast<assay_dtype>(parse_dtype(dtype)),
                                          static_cast<int32_t>(shape.size()),
                                          {},
                                          {}});
    std::ranges::copy(shape, tensor.shape);
    std::ranges::copy(strides, tensor.strides);
  }
  std::vector<assay_option> values;
  values.reserve(options.size());
  for (const auto& [key, value] : options) values.push_back({key.c_str(), value});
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
