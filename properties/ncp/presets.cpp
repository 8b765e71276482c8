#include "assay/properties/ncp/presets.h"

namespace assay::ncp {

// Each of these losses holds its result, or its terms, in the type of their input.
std::vector<Preset> presets_of(const Operation& operation) {
  const auto is = [&](const std::string& forward) {
    return operation.name == forward || operation.name == forward + "_backward";
  };
  constexpr const char* kLiger =
      R"({"device": "cuda", "precision": "narrow-state", "domain": {"tokens": {"min": 1}}})";
  if (is("ncp.cross_entropy")) {
    return {{"pytorch", "torch.nn.functional.cross_entropy",
             R"({"device": "cpu", "precision": "narrow-state"})"},
            {"liger", "Liger's liger_cross_entropy", kLiger}};
  }
  if (is("ncp.head_loss")) {
    return {{"liger-fused", "Liger's liger_fused_linear_cross_entropy", kLiger}};
  }
  if (is("ncp.assign")) {
    return {{"vector-quantize", "vector-quantize-pytorch's class VectorQuantize",
             R"({"device": "cpu", "precision": "fp32"})"}};
  }
  if (is("ncp.vq_loss")) {
    return {{"vector-quantize", "the commitment loss of vector-quantize-pytorch's VectorQuantize",
             R"({"device": "cpu", "precision": "narrow-state",
                 "domain": {"normalization": "element", "commitment": 0}})"}};
  }
  return {};
}

}  // namespace assay::ncp
