// The layer, the tasks and their measures.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "assay/python/arrays.h"
#include "assay/python/parts.h"
#include "assay/reference/delta/layer.h"
#include "assay/reference/delta/theory/spectrum.h"
#include "assay/reference/delta/theory/tasks.h"

namespace assay::python {
namespace {

namespace nb = nanobind;

auto to_arrays(const delta::Examples& examples) {
  return std::pair(to_numpy(examples.tokens), to_numpy(examples.answers));
}

nb::dict layer(const nb::dict& arrays, const std::string& options) {
  TensorMap inputs = to_tensors(arrays);
  const auto d_y = inputs.extract("d_y");
  const delta::LayerProblem problem(inputs, settings_of(options));
  TensorMap results = d_y ? delta::layer_backward(problem, d_y.mapped()) : TensorMap{};
  results["y"] = delta::layer(problem);
  return to_numpy(results);
}

}  // namespace

void define_theory(nanobind::module_& module) {
  module.def("layer", layer);
  module.def("word_problems",
             [](const std::string& group, int64_t count, int64_t length, uint64_t seed) {
               return to_arrays(delta::word_problems(group, {count, length, seed}));
             });
  module.def("modular_arithmetic", [](int64_t modulus, bool brackets, int64_t count, int64_t length,
                                      uint64_t seed) {
    return to_arrays(delta::modular_arithmetic(modulus, brackets, {count, length, seed}));
  });
  module.def("accuracy_by_position", [](nb::handle predictions, nb::handle answers) {
    return delta::accuracy_by_position(to_tensor("predictions", predictions),
                                       to_tensor("answers", answers));
  });
  module.def("scaled_accuracy", delta::scaled_accuracy);
  module.def("effective_rank", [](nb::handle matrix) {
    return delta::effective_rank(to_tensor("the matrix", matrix));
  });
}

}  // namespace assay::python
