#include "assay/fuzz/pace/planted.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <memory>

namespace assay::pace::planted {

Kernel kernel_of(const Planting& planting, const std::string& name, Run run,
                 PrecisionClass precision, bool needs_packed) {
  struct Owner {
    std::string name;
    std::string declaration;
    Memory memory;
  };
  const auto owner = std::make_shared<Owner>();
  owner->name = planting.prefix + name;
  owner->declaration = fmt::format(
      R"({{"op": "{}", "precision": "{}", "promises": ["{}"]{}}})", planting.op, name_of(precision),
      fmt::join(planting.promises, R"(", ")"),
      planting.packed || needs_packed ? R"(, "conventions": {"layout": "packed"})" : "");
  Kernel kernel{.owner = owner};
  kernel.functions.name = owner->name.c_str();
  kernel.functions.declaration = owner->declaration.c_str();
  kernel.functions.run = run;
  kernel.functions.context = &owner->memory;
  return kernel;
}

std::vector<Kernel> plugin_kernels() {
  std::vector<Kernel> kernels;
  for (const Planting* planting :
       {&quantize_planting(), &dequantize_planting(), &prefill_planting(), &decode_planting()}) {
    kernels.push_back(kernel_of(*planting, "sound", planting->sound, planting->precision));
    for (const Fault& fault : planting->faults) {
      kernels.push_back(
          kernel_of(*planting, fault.name, fault.run, planting->precision, fault.needs_packed));
    }
  }
  return kernels;
}

std::vector<Fault> merged(std::vector<Fault> own, const std::vector<Fault>& shared) {
  own.insert(own.end(), shared.begin(), shared.end());
  std::ranges::stable_sort(own, {},
                           [](const Fault& fault) { return std::string_view(fault.kind); });
  return own;
}

}  // namespace assay::pace::planted
