#include "assay/properties/catalogue.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <deque>
#include <span>

#include "assay/core/error.h"
#include "assay/core/plugin_library.h"
#include "assay/cpu/delta/kernels.h"
#include "assay/cpu/pace/kernels.h"
#include "assay/properties/delta/backward.h"
#include "assay/properties/delta/decode.h"
#include "assay/properties/delta/layer_parts.h"
#include "assay/properties/delta/prefill.h"
#include "assay/properties/ncp/table.h"
#include "assay/properties/pace/operations.h"

namespace assay {
namespace {

std::vector<Kernel> addressed(std::span<const assay_kernel> kernels, const std::string& prefix) {
  std::vector<Kernel> result;
  for (const assay_kernel& kernel : kernels) {
    result.push_back({.functions = kernel, .address = prefix + kernel.name});
  }
  return result;
}

std::vector<Kernel> in_plugin(const std::filesystem::path& path, const std::string& prefix) {
  const assay_plugin& plugin = load_plugin(path);
  return addressed({plugin.kernels, plugin.kernel_count}, prefix);
}

std::vector<Kernel> only(const std::string& address, const std::vector<Kernel>& kernels) {
  std::vector<std::string> known;
  for (const Kernel& kernel : kernels) {
    if (kernel.address == address) return {kernel};
    known.emplace_back(kernel.functions.name);
  }
  reject("there is no kernel '{}'. There are: {}", address, fmt::join(known, ", "));
}

std::vector<const Operation*> built_in_operations() {
  std::vector<const Operation*> all{&delta::prefill_operation(),   &delta::backward_operation(),
                                    &delta::decode_operation(),    &pace::quantize_operation(),
                                    &pace::dequantize_operation(), &pace::prefill_operation(),
                                    &pace::decode_operation()};
  for (const auto table :
       {ncp::operations, delta::causal_conv_operations, delta::gated_norm_operations}) {
    for (const Operation& operation : table()) all.push_back(&operation);
  }
  return all;
}

std::vector<const Operation*>& all_operations() {
  static std::vector<const Operation*> all = built_in_operations();
  return all;
}

}  // namespace

const std::vector<const Operation*>& operations() { return all_operations(); }

void add_operation(Operation operation) {
  static std::deque<Operation> owned;
  const auto has_its_name = [&](const Operation* other) { return other->name == operation.name; };
  if (std::ranges::any_of(built_in_operations(), has_its_name)) {
    reject("{} is built in: choose another name", operation.name);
  }
  std::erase_if(all_operations(), has_its_name);
  all_operations().push_back(&owned.emplace_back(std::move(operation)));
}

std::vector<Kernel> built_in_kernels(const std::string& device) {
  if (device == "cpu") {
    const auto prefill = delta::cpu_prefill_kernels();
    std::vector<assay_kernel> all(prefill.begin(), prefill.end());
    all.insert(all.end(), {delta::cpu_backward_kernel(), delta::cpu_decode_kernel()});
    all.insert(all.end(), pace::cpu_kernels().begin(), pace::cpu_kernels().end());
    return addressed(all, "");
  }
  const auto path = bundled_plugin("gpu");
  return std::filesystem::exists(path) ? in_plugin(path, "") : std::vector<Kernel>{};
}

bool is_native_address(const std::string& address) {
  return address.ends_with(".so") || address.find(".so:") != std::string::npos ||
         address.find_first_of(":./") == std::string::npos;
}

std::vector<Kernel> load_kernels(const std::string& address) {
  if (address.ends_with(".so")) {
    std::vector<Kernel> kernels = in_plugin(address, address + ":");
    if (kernels.empty()) reject("{} lists no kernel", address);
    return kernels;
  }
  if (const size_t split = address.rfind(".so:"); split != std::string::npos) {
    return only(address, load_kernels(address.substr(0, split + 3)));
  }
  std::vector<Kernel> kernels = built_in_kernels("cpu");
  for (const Kernel& kernel : built_in_kernels("cuda")) kernels.push_back(kernel);
  return only(address, kernels);
}

Target make_target(const Kernel& kernel, const std::string& overrides,
                   const std::vector<const Operation*>& known) {
  try {
    Declaration declaration = parse_declaration({kernel.functions.declaration, overrides}, known);
    const Device device = open_device(declaration.device);
    return {.kernel = kernel, .declaration = std::move(declaration), .device = device};
  } catch (const InputError& error) {
    reject("{}: {}", kernel.functions.name, error.what());
  }
}

}  // namespace assay
