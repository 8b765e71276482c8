#include "assay/fuzz/delta/suites.h"

#include <fmt/core.h>

#include <array>
#include <memory>

#include "assay/fuzz/delta/other_rules.h"
#include "assay/properties/catalogue.h"

namespace assay::fuzz {
namespace {

struct Variant {
  PrecisionClass precision;
  Form form;
  int64_t chunk_rows;
  Order order;
};

KernelMaker maker_of(const EmulatedOperation& operation, const std::string& name, Fault fault) {
  return [&operation, name, fault](PrecisionClass precision) {
    return kernel_of(operation, name, {.fault = fault, .precision = precision});
  };
}

// The correct kernels are these variants of the emulation, and the built-in ones.
Suite suite_of(const EmulatedOperation& operation, const std::vector<Variant>& variants) {
  constexpr std::array kForms{"direct", "wy", "substitution"};
  constexpr std::array kOrders{"forwards", "backwards", "tiles"};
  Suite suite{.operation = &find_operation(operation.op, operations()),
              .precision = operation.precision,
              .sound = maker_of(operation, "sound", Fault::none),
              .size_traits = {"tokens", "value_heads"}};
  for (const PlantedFault& planted : operation.faults) {
    suite.faults.push_back({std::string(operation.prefix) + planted.name, planted.kind,
                            planted.summary, planted.needs,
                            maker_of(operation, planted.name, planted.fault)});
  }
  for (const Variant& v : variants) {
    const std::string name =
        fmt::format("{}-{}-{}-{}", name_of(v.precision), kForms.at(static_cast<size_t>(v.form)),
                    v.chunk_rows, kOrders.at(static_cast<size_t>(v.order)));
    suite.correct_kernels.emplace_back([&operation, name, v] {
      return kernel_of(
          operation, name,
          {.chunk_rows = v.chunk_rows, .form = v.form, .order = v.order, .precision = v.precision});
    });
  }
  for (const Kernel& kernel : built_in_kernels("cpu")) {
    if (&make_target(kernel).operation() == suite.operation)
      suite.correct_kernels.emplace_back([=] { return kernel; });
  }
  return suite;
}

}  // namespace

Kernel kernel_of(const EmulatedOperation& operation, const std::string& name,
                 const Emulation& emulation) {
  const auto owner = std::make_shared<EmulatedKernel>(operation, name, emulation);
  return {.functions = owner->functions(), .owner = owner};
}

Suite prefill_suite() {
  using enum PrecisionClass;
  Suite suite =
      suite_of(emulated_prefill(), {{tensor_core, Form::direct, 64, Order::forwards},
                                    {tensor_core, Form::direct, 16, Order::backwards},
                                    {tensor_core, Form::direct, 128, Order::in_tiles},
                                    {tensor_core, Form::wy, 64, Order::in_tiles},
                                    {tensor_core, Form::wy, 32, Order::backwards},
                                    {tensor_core, Form::substitution, 48, Order::forwards},
                                    {split, Form::direct, 32, Order::in_tiles},
                                    {split, Form::wy, 64, Order::forwards},
                                    {fp32, Form::direct, 24, Order::backwards},
                                    {fp32, Form::wy, 64, Order::in_tiles},
                                    {fp32, Form::substitution, 8, Order::forwards},
                                    {narrow_state, Form::direct, 64, Order::backwards}});
  suite.rules = other_prefill_rules();
  return suite;
}

Suite backward_suite() {
  using enum PrecisionClass;
  return suite_of(emulated_backward(), {{tensor_core, Form::direct, 64, Order::in_tiles},
                                        {tensor_core, Form::wy, 16, Order::backwards},
                                        {split, Form::direct, 32, Order::forwards},
                                        {fp32, Form::substitution, 24, Order::backwards},
                                        {narrow_state, Form::direct, 64, Order::forwards}});
}

Suite decode_suite() {
  using enum PrecisionClass;
  return suite_of(emulated_decode(), {{fp32, Form::substitution, 4, Order::in_tiles},
                                      {fp32, Form::wy, 4, Order::backwards},
                                      {tensor_core, Form::direct, 4, Order::forwards}});
}

}  // namespace assay::fuzz
