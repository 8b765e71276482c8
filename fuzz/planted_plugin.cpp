// libassay_planted.so: the emulated kernel as "sound", and once more for each planted fault.
#include <deque>
#include <vector>

#include "assay/core/plugin.h"
#include "assay/fuzz/delta/planted_faults.h"

const assay_plugin* assay_plugin_entry() {
  using namespace assay::fuzz;
  static std::deque<Emulation> emulations;
  static const std::vector<assay_kernel> kernels = [] {
    std::vector<assay_kernel> all{emulated_kernel("sound", emulations.emplace_back())};
    for (const PlantedFault& planted : planted_faults()) {
      all.push_back(emulated_kernel(planted.name,
                                    emulations.emplace_back(Emulation{.fault = planted.fault})));
    }
    return all;
  }();
  static const assay_plugin plugin{ASSAY_PLUGIN_VERSION, kernels.data(), kernels.size(), nullptr};
  return &plugin;
}
