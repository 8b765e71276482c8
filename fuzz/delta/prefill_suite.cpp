#include "assay/fuzz/delta/prefill_suite.h"

#include <fmt/core.h>

#include <array>
#include <memory>

#include "assay/fuzz/delta/other_rules.h"
#include "assay/fuzz/delta/planted_faults.h"
#include "assay/properties/delta/cpu_kernels.h"
#include "assay/properties/delta/prefill_contract.h"

namespace assay::fuzz {
namespace {

Kernel kernel_of(const std::string& name, const Emulation& emulation) {
  struct Owned {
    std::string name;
    std::string declaration;
    Emulation emulation;
  };
  const std::string declaration = fmt::format(
      R"({{"op": "delta.prefill", "precision": "{}", "chunk_rows": {},
           "promises": ["deterministic", "batch-invariant"]}})",
      name_of(emulation.precision), emulation.chunk_rows);
  const auto owned = std::make_shared<Owned>(Owned{name, declaration, emulation});
  Kernel kernel{.functions = emulated_kernel(owned->name.c_str(), owned->emulation),
                .owner = owned};
  kernel.functions.declaration = owned->declaration.c_str();
  return kernel;
}

KernelMaker maker_of(const std::string& name, Fault fault) {
  return [=](PrecisionClass precision) {
    return kernel_of(name, {.fault = fault, .precision = precision});
  };
}

std::vector<std::function<Kernel()>> correct_kernels() {
  constexpr std::array kForms{"direct", "wy", "substitution"};
  constexpr std::array kOrders{"forwards", "backwards", "tiles"};
  std::vector<std::function<Kernel()>> kernels;
  const auto add = [&](PrecisionClass precision, Form form, int64_t rows, Order order) {
    const std::string name =
        fmt::format("{}-{}-{}-{}", name_of(precision), kForms.at(static_cast<size_t>(form)), rows,
                    kOrders.at(static_cast<size_t>(order)));
    kernels.emplace_back([=] {
      return kernel_of(name,
                       {.chunk_rows = rows, .form = form, .order = order, .precision = precision});
    });
  };
  add(PrecisionClass::tensor_core, Form::direct, 64, Order::forwards);
  add(PrecisionClass::tensor_core, Form::direct, 16, Order::backwards);
  add(PrecisionClass::tensor_core, Form::direct, 128, Order::in_tiles);
  add(PrecisionClass::tensor_core, Form::wy, 64, Order::in_tiles);
  add(PrecisionClass::tensor_core, Form::wy, 32, Order::backwards);
  add(PrecisionClass::tensor_core, Form::substitution, 48, Order::forwards);
  add(PrecisionClass::split, Form::direct, 32, Order::in_tiles);
  add(PrecisionClass::split, Form::wy, 64, Order::forwards);
  add(PrecisionClass::fp32, Form::direct, 24, Order::backwards);
  add(PrecisionClass::fp32, Form::wy, 64, Order::in_tiles);
  add(PrecisionClass::fp32, Form::substitution, 8, Order::forwards);
  add(PrecisionClass::narrow_state, Form::direct, 64, Order::backwards);
  for (const assay_kernel& kernel : delta::cpu_kernels()) {
    kernels.emplace_back([=] { return Kernel{.functions = kernel}; });
  }
  return kernels;
}

}  // namespace

Suite prefill_suite() {
  std::vector<FaultyKernel> faults;
  for (const PlantedFault& planted : planted_faults()) {
    faults.push_back({planted.name, planted.kind, planted.summary, planted.needs,
                      maker_of(planted.name, planted.fault)});
  }
  return {.contract = &delta::prefill_contract(),
          .sound = maker_of("sound", Fault::none),
          .faults = faults,
          .correct_kernels = correct_kernels(),
          .rules = other_prefill_rules(),
          .size_traits = {"tokens", "value_heads"}};
}

}  // namespace assay::fuzz
