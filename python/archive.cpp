// Lets the engine read NumPy's archives.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include <algorithm>

#include "assay/core/error.h"
#include "assay/properties/engine/input_file.h"
#include "assay/python/arrays.h"
#include "assay/python/parts.h"

namespace assay::python {
namespace {

namespace nb = nanobind;

// Two opaque bytes are how NumPy saves the bfloat16 of JAX and ml_dtypes.
Tensor tensor_of(const std::string& name, nb::handle array) {
  if (nb::cast<std::string>(array.attr("dtype").attr("kind")) != "V") return to_tensor(name, array);
  const Tensor bits = to_tensor(name, array.attr("view")("int16"));
  Tensor tensor(DType::bf16, bits.shape());
  std::ranges::copy(bits.bytes(), tensor.bytes().begin());
  return tensor;
}

TensorFile read_archive(const std::filesystem::path& path) try {
  const auto [arrays, metadata] = nb::cast<std::pair<nb::dict, decltype(TensorFile::metadata)>>(
      nb::module_::import_("assay._npz").attr("read")(path));
  TensorFile file{.tensors = {}, .metadata = metadata};
  for (const auto& [key, array] : arrays) {
    const auto name = nb::cast<std::string>(key);
    file.tensors[name] = tensor_of(name, array);
  }
  return file;
} catch (const nb::python_error& error) {
  if (!error.matches(PyExc_Exception)) throw;
  reject("cannot read {}: {}", path.string(), nb::str(error.value()).c_str());
}

}  // namespace

void define_archive_reader() { read_archives_with(read_archive); }

}  // namespace assay::python
