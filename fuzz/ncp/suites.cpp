#include "assay/fuzz/ncp/suites.h"

#include <fmt/core.h>

#include <algorithm>

#include "assay/fuzz/ncp/kernels.h"
#include "assay/properties/catalogue.h"

namespace assay::fuzz {
namespace {

using ncp::Emulated;
using ncp::Order;
using ncp::Planted;
using ncp::Variant;

struct Held {
  std::string name;
  std::string declaration;
  void (*run)(const ncp::Job&);
  Variant variant;
};

KernelMaker maker_of(const std::string& op, const std::string& name, const Emulated& emulated,
                     const Variant& variant) {
  return [op, name, run = emulated.run, variant](PrecisionClass precision) {
    const auto held = std::make_shared<Held>(
        Held{name,
             fmt::format(R"({{"op": "{}", "precision": "{}", "promises": ["deterministic"]}})", op,
                         name_of(precision)),
             run, variant});
    Kernel kernel{.owner = held};
    kernel.functions.name = held->name.c_str();
    kernel.functions.declaration = held->declaration.c_str();
    kernel.functions.context = held.get();
    kernel.functions.run = [](void* context, const assay_call* call) {
      const Held& own = *static_cast<Held*>(context);
      own.run({*call, own.variant});
      return ASSAY_OK;
    };
    return kernel;
  };
}

Suite suite_of(const Operation& operation, const Emulated& emulated, bool is_backward) {
  const auto maker = [&](const std::string& name, const std::string& fault, Order order) {
    return maker_of(operation.name, name, emulated, {fault, is_backward, order});
  };
  Suite suite{.operation = &operation,
              .precision = PrecisionClass::fp32,
              .sound = maker("sound", "", Order::forwards),
              .size_traits = {}};
  if (operation.knob("lengths") != nullptr || operation.knob("tokens") != nullptr) {
    suite.size_traits = {"tokens"};
  }
  std::string prefix = operation.name + "-";
  std::ranges::replace_if(prefix, [](char c) { return c == '.' || c == '_'; }, '-');
  const auto plant = [&](const char* kind, const Planted& fault) {
    if (fault.shows == (is_backward ? ncp::Shows::forward : ncp::Shows::backward)) return;
    const std::string name = prefix + fault.name;
    suite.faults.push_back(
        {name, kind, fault.summary, "", maker(name, fault.name, Order::forwards)});
  };
  for (const Planted& fault : emulated.faults) plant("paper", fault);
  plant("memory", {"unit-stride", "the last axis is taken to have a stride of 1"});
  plant("memory", {"last-unwritten", "the last element of a result is left as it was"});
  plant("backward",
        {"upstream-lost", "every row gets the first one's upstream gradient, or a loss 1",
         ncp::Shows::backward});
  plant("backward", {"accumulates", "gradients are added to their buffers", ncp::Shows::backward});
  for (const KernelMaker& make :
       {maker("forwards", "", Order::forwards), maker("backwards", "", Order::backwards),
        maker("pairwise", "", Order::pairwise)}) {
    suite.correct_kernels.emplace_back([make] { return make(PrecisionClass::fp32); });
  }
  return suite;
}

}  // namespace

std::vector<Suite> ncp_suites() {
  std::vector<Suite> all;
  for (const auto& kernels :
       {ncp::concept_kernels(), ncp::loss_kernels(), ncp::routing_kernels(), ncp::block_kernels(),
        ncp::optimizer_kernels(), ncp::layer_kernels()}) {
    for (const Emulated& emulated : kernels) {
      const std::string op = emulated.op;
      for (const Operation* operation : operations()) {
        if (operation->name != op && operation->name != op + "_backward") continue;
        all.push_back(suite_of(*operation, emulated, operation->name != op));
      }
    }
  }
  return all;
}

}  // namespace assay::fuzz
