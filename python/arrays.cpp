#include "assay/python/arrays.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <vector>

#include "assay/core/error.h"

namespace assay::python {
namespace {

namespace nb = nanobind;
using Code = nb::dlpack::dtype_code;

// In the order of DType.
constexpr std::array kCodes{Code::Float, Code::Float, Code::Float, Code::Bfloat, Code::Int,
                            Code::Int,   Code::Int,   Code::Int,   Code::UInt,   Code::Bool};

nb::dlpack::dtype dlpack_type(DType dtype) {
  return {static_cast<uint8_t>(kCodes.at(static_cast<size_t>(dtype))),
          static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

}  // namespace

Tensor to_tensor(const std::string& name, nb::handle array) {
  nb::ndarray<nb::ro, nb::device::cpu> view;
  if (!nb::try_cast(array, view)) {
    reject("{} is a {}, but must be an array in host memory", name, nb::inst_name(array).c_str());
  }
  for (size_t index = 0; index < kCodes.size(); ++index) {
    const auto dtype = static_cast<DType>(index);
    if (view.dtype() != dlpack_type(dtype)) continue;
    const Shape shape(view.shape_ptr(), view.shape_ptr() + view.ndim());
    Tensor tensor(dtype, shape);
    copy_strided(shape, size_of(dtype), static_cast<const std::byte*>(view.data()),
                 Shape(view.stride_ptr(), view.stride_ptr() + view.ndim()), tensor.bytes().data(),
                 contiguous_strides(shape));
    return tensor;
  }
  reject("{} has an element type that assay does not read", name);
}

nb::object to_numpy(const Tensor& tensor) {
  auto* held = new Tensor(is_floating(tensor.dtype()) ? tensor.to(DType::fp64) : tensor);
  const nb::capsule owner(held,
                          [](void* pointer) noexcept { delete static_cast<Tensor*>(pointer); });
  const std::vector<size_t> shape(held->shape().begin(), held->shape().end());
  return nb::cast(nb::ndarray<nb::numpy>(held->bytes().data(), shape.size(), shape.data(), owner,
                                         nullptr, dlpack_type(held->dtype())));
}

TensorMap to_tensors(const nb::dict& arrays) {
  TensorMap tensors;
  for (const auto& [key, array] : arrays) {
    const auto name = nb::cast<std::string>(key);
    tensors[name] = to_tensor(name, array);
  }
  return tensors;
}

nb::dict to_numpy(const TensorMap& tensors) {
  nb::dict arrays;
  for (const auto& [name, tensor] : tensors) arrays[name.c_str()] = to_numpy(tensor);
  return arrays;
}

Settings settings_of(const std::string& json) {
  return parse_json_object(json, "the options").get<Settings>();
}

nb::object to_view(const assay_tensor& tensor, bool on_gpu, int gpu_index) {
  const std::vector<size_t> shape(tensor.shape, tensor.shape + tensor.rank);
  const nb::ndarray<nb::array_api> view(
      tensor.data, shape.size(), shape.data(), nb::handle(), tensor.strides,
      dlpack_type(static_cast<DType>(tensor.dtype)),
      on_gpu ? nb::device::cuda::value : nb::device::cpu::value, on_gpu ? gpu_index : 0);
  return nb::cast(view, nb::rv_policy::reference);
}

}  // namespace assay::python
