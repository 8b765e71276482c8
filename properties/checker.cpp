#include "assay/properties/checker.h"

#include "assay/properties/catalogue.h"
#include "assay/properties/engine/check.h"

namespace assay {
namespace {

assay_status run(void* context, const assay_call* call) {
  try {
    return (*static_cast<const KernelFunction*>(context))(*call);
  } catch (const std::exception& error) {
    return assay_explain(call, ASSAY_FAILED, error.what());
  }
}

Report check_kernel(const Kernel& kernel, const std::string& overrides,
                    const CheckSettings& settings) {
  Target target = make_target(kernel, overrides);
  if (overrides != "{}") target.flags = {"--declaration", overrides};
  return check(target, {.seed = settings.seed,
                        .families = settings.families,
                        .failure_folder = settings.failures,
                        .known = settings.known});
}

}  // namespace

Report check_function(const std::string& declaration, const KernelFunction& function,
                      const CheckSettings& settings) {
  KernelFunction held = function;
  Kernel kernel;
  kernel.functions.name = "function";
  kernel.functions.declaration = "{}";
  kernel.functions.run = run;
  kernel.functions.context = &held;
  return check_kernel(kernel, declaration, settings);
}

std::vector<Report> check_plugin(const std::string& address, const std::string& overrides,
                                 const CheckSettings& settings) {
  const std::vector<Kernel> kernels = load_kernels(address);
  std::vector<Report> reports;
  reports.reserve(kernels.size());
  for (const Kernel& kernel : kernels) reports.push_back(check_kernel(kernel, overrides, settings));
  return reports;
}

}  // namespace assay
