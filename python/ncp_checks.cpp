// The checks of anyone's NCP model, on Python functions.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>

#include "assay/properties/ncp/comparison.h"
#include "assay/properties/ncp/normalization_checks.h"
#include "assay/python/ncp_model.h"
#include "assay/python/parts.h"

namespace assay::python {
namespace {

namespace nb = nanobind;
using namespace assay::ncp;
using Text = const std::string&;

auto as_tuple(const CheckResult& result) {
  return std::tuple(result.passed, result.summary, result.position);
}

std::optional<DType> computing_type(const Settings& settings) {
  if (!settings.has("dtype")) return std::nullopt;
  return parse_dtype(settings.text("dtype"));
}

Subject subject_of(Text json) {
  const Settings settings = settings_of(json);
  return {settings.integer("vocabulary"), settings.integer("span"),
          settings.has("length") ? settings.integer("length") : 0,
          static_cast<uint64_t>(settings.integer("seed")), computing_type(settings)};
}

nb::object to_array(const Integers& values) { return to_numpy(tensor_of(values)); }
Tensor result_of(nb::handle returned) { return to_tensor("the result", returned); }
TensorMap results_of(nb::handle returned) { return to_tensors(nb::cast<nb::dict>(returned)); }

Forward forward_of(const nb::object& function) {
  return [function](const Integers& tokens) { return result_of(function(to_array(tokens))); };
}

auto accumulation(const nb::object& step, Text subject) {
  const Accumulate accumulate = [&](const std::vector<Batch>& batches) {
    nb::list all;
    for (const auto& [tokens, cu_seqlens, labels] : batches) {
      all.append(nb::make_tuple(to_array(tokens), to_array(cu_seqlens), to_array(labels)));
    }
    return results_of(step(all));
  };
  return as_tuple(check_accumulation(accumulate, subject_of(subject)));
}

auto normalization(const nb::object& loss, bool of_vq, Text json) {
  const Settings settings = settings_of(json);
  const LossFunction function = [&](const Tensor& a, const Tensor& b) {
    return result_of(loss(to_numpy(a), to_numpy(b)));
  };
  const LossSubject subject{
      settings.integer("width"), settings.integer("segments"), settings.integer("codewords"),
      settings.has("expected") ? settings.text("expected") : "", computing_type(settings)};
  return as_tuple(of_vq ? check_vq_loss(function, subject) : check_concept_loss(function, subject));
}

}  // namespace

void define_ncp_checks(nanobind::module_& module) {
  using Function = const nb::object&;
  module.def("ncp_causality", [](Function forward, int64_t lookahead, Text subject) {
    return as_tuple(check_causality(forward_of(forward), subject_of(subject), lookahead));
  });
  module.def("ncp_concept_timing", [](Function forward, Function disturbed, Text subject) {
    return as_tuple(
        check_concept_timing(forward_of(forward), forward_of(disturbed), subject_of(subject)));
  });
  module.def("ncp_isolation", [](Function forward, Text subject) {
    const PackedForward packed = [&](const Integers& tokens, const Integers& cu_seqlens) {
      return result_of(forward(to_array(tokens), to_array(cu_seqlens)));
    };
    return as_tuple(check_isolation(packed, subject_of(subject)));
  });
  module.def("ncp_decoding", [](Function forward, Function start, Text subject) {
    return as_tuple(check_decoding(
        forward_of(forward), [&] { return forward_of(start()); }, subject_of(subject)));
  });
  module.def("ncp_accumulation", accumulation);
  module.def("ncp_gradient_flow", [](Function gradients, const Parts& parts, Text subject) {
    const Differentiate function = [&](const Integers& tokens, Text loss) {
      return results_of(gradients(to_array(tokens), loss));
    };
    return as_tuple(check_gradient_flow(function, subject_of(subject), parts));
  });
  module.def("ncp_normalization", normalization);
  module.def("ncp_compare", [](nb::handle model, const nb::list& batches, const nb::dict& outputs,
                               const nb::dict& gradients, Text loss, Text precision, Text dtype) {
    return as_tuple(compare(to_ncp_model(model), to_ncp_batches(batches),
                            {to_tensors(outputs), to_tensors(gradients)},
                            {loss, parse_precision_class(precision), parse_dtype(dtype)}));
  });
}

}  // namespace assay::python
