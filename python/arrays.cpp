#include "assay/python/arrays.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <vector>

#include "assay/core/error.h"
#include "assay/python/parts.h"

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

DType type_from(const std::string& name, nb::dlpack::dtype type) {
  for (size_t index = 0; index < kCodes.size(); ++index) {
    if (type == dlpack_type(static_cast<DType>(index))) return static_cast<DType>(index);
  }
  reject("{} has an element type that assay does not read", name);
}

template <class View>
Shape shape_of(const View& view) {
  return {view.shape_ptr(), view.shape_ptr() + view.ndim()};
}

template <class View>
Shape strides_of(const View& view) {
  return {view.stride_ptr(), view.stride_ptr() + view.ndim()};
}

// ml_dtypes adds this type to NumPy, which cannot pass it on by DLPack.
bool is_numpy_bf16(nb::handle array) {
  return nb::hasattr(array, "__array_finalize__") &&
         nb::cast<std::string>(array.attr("dtype").attr("name")) == "bfloat16";
}

std::pair<std::string, Shape> type_of(const nb::ndarray<nb::ro>& view) {
  return {std::string(name_of(type_from("the view", view.dtype()))), shape_of(view)};
}

// With `keeps_nan`, a NaN does not replace a NaN.
void store(nb::handle destination, nb::handle array, bool keeps_nan) {
  const auto view = nb::cast<nb::ndarray<nb::device::cpu>>(destination);
  const Tensor tensor = to_tensor("the result", array).to(type_from("the view", view.dtype()));
  if (tensor.shape() != shape_of(view)) reject("the result has another shape than it says");
  const Tensor before = keeps_nan ? to_tensor("the view", destination) : Tensor();
  const size_t size = size_of(tensor.dtype());
  for (int64_t i = 0; i < before.size(); ++i) {
    if (!std::isnan(before.get(i)) || !std::isnan(tensor.get(i))) continue;
    std::ranges::copy(before.bytes().subspan(i * size, size), &tensor.bytes()[i * size]);
  }
  copy_strided(tensor.shape(), size_of(tensor.dtype()), tensor.bytes().data(),
               contiguous_strides(tensor.shape()), static_cast<std::byte*>(view.data()),
               strides_of(view));
}

template <class Framework>
nb::object shared(const Tensor& tensor) {
  auto* held = new Tensor(tensor);
  const nb::capsule owner(held,
                          [](void* pointer) noexcept { delete static_cast<Tensor*>(pointer); });
  const std::vector<size_t> shape(held->shape().begin(), held->shape().end());
  return nb::cast(nb::ndarray<Framework>(held->bytes().data(), shape.size(), shape.data(), owner,
                                         nullptr, dlpack_type(held->dtype())));
}

}  // namespace

void define_arrays(nanobind::module_& module) {
  module.def("type_of", type_of);
  module.def("read", [](nb::handle view) { return to_numpy(to_tensor("the view", view)); });
  module.def("store", store);
}

Tensor to_tensor(const std::string& name, nb::handle array) {
  const bool as_bits = is_numpy_bf16(array);
  nb::ndarray<nb::ro, nb::device::cpu> view;
  if (!nb::try_cast(as_bits ? array.attr("view")("int16") : nb::borrow(array), view)) {
    reject("{} is a {}, but must be an array in host memory", name, nb::inst_name(array).c_str());
  }
  Tensor tensor(as_bits ? DType::bf16 : type_from(name, view.dtype()), shape_of(view));
  copy_strided(tensor.shape(), size_of(tensor.dtype()), static_cast<const std::byte*>(view.data()),
               strides_of(view), tensor.bytes().data(), contiguous_strides(tensor.shape()));
  return tensor;
}

nb::object to_numpy(const Tensor& tensor) {
  return shared<nb::numpy>(is_floating(tensor.dtype()) ? tensor.to(DType::fp64) : tensor);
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

nb::dict to_views(const TensorMap& tensors) {
  nb::dict views;
  for (const auto& [name, tensor] : tensors) views[name.c_str()] = shared<nb::array_api>(tensor);
  return views;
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
