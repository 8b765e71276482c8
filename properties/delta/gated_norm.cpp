#include "assay/reference/delta/gated_norm.h"

#include "assay/properties/delta/layer_parts.h"
#include "assay/properties/norm_conventions.h"

namespace assay::delta {

const std::vector<Operation>& gated_norm_operations() {
  const auto workload = [](const char* name, int64_t tokens, int64_t width) {
    return Workload{name,
                    std::to_string(tokens) + " rows of " + std::to_string(width),
                    "ordinary",
                    {{"dtype", std::string("bf16")}, {"tokens", tokens}, {"width", width}}};
  };
  static const std::vector<Operation> both = with_backward(
      with_norm(
          {.name = "delta.gated_norm",
           .summary = "RMSNorm, times SiLU of a gate",
           .axes =
               {{.name = "tokens", .symbol = "T", .role = AxisRole::summed, .may_be_empty = true},
                {.name = "width", .symbol = "d", .of_models = {128, 256, 4096, 96}}},
           .tensors = {{"x", "T d", Kind::activation},
                       {.name = "gate", .axes = "T d", .kind = Kind::activation, .scale = 2},
                       {"weight", "d", Kind::gain},
                       output("out", "T d")},
           .workloads = {workload("full", 32768, 8192), workload("heads", 1 << 20, 128)}},
          "weight"),
      [](const Arguments& a) -> autodiff::Vars {
        return {gated_norm(a["x"], a["gate"], gain_of(a, "weight"), epsilon_of(a))};
      });
  return both;
}

}  // namespace assay::delta
