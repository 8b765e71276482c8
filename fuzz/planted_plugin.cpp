// libassay_planted.so: each emulated kernel as "sound", and once more for each planted fault.
#include <deque>
#include <vector>

#include "assay/core/plugin.h"
#include "assay/fuzz/delta/planted_faults.h"
#include "assay/fuzz/pace/planted.h"

const assay_plugin* assay_plugin_entry() {
  using namespace assay::fuzz;
  static std::deque<EmulatedKernel> owners;
  static const std::vector<assay_kernel> kernels = [] {
    std::vector<assay_kernel> all;
    for (const EmulatedOperation* operation :
         {&emulated_prefill(), &emulated_backward(), &emulated_decode()}) {
      const auto add = [&](const char* name, Fault fault) {
        all.push_back(
            owners
                .emplace_back(*operation, name,
                              Emulation{.fault = fault, .precision = operation->precision})
                .functions());
      };
      add("sound", Fault::none);
      for (const PlantedFault& planted : operation->faults) add(planted.name, planted.fault);
    }
    static const std::vector<assay::Kernel> of_pace = assay::pace::planted::plugin_kernels();
    for (const assay::Kernel& kernel : of_pace) all.push_back(kernel.functions);
    return all;
  }();
  static const assay_plugin plugin{ASSAY_PLUGIN_VERSION, kernels.data(), kernels.size(), nullptr};
  return &plugin;
}
