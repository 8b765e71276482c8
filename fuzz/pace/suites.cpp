#include "assay/fuzz/pace/suites.h"

#include <algorithm>

#include "assay/fuzz/pace/planted.h"
#include "assay/properties/catalogue.h"

namespace assay::fuzz {
namespace {

using namespace pace::planted;

// For a fault of pace.prefill or pace.decode that an ordinary case may miss.
std::string family_for(const std::string& fault) {
  static const std::map<std::string, std::vector<std::string>> faults{
      {"options", {"scale-ignored"}},
      {"slots", {"slot-is-sequence", "slots-cached", "order-varies", "order-follows-batch"}},
      {"padding", {"padding-on-slot-zero", "padding-unwritten"}},
      {"head-groups", {"tiled-heads", "group-as-shift"}},
      {"nan-neighbour", {"neighbour-masked"}},
      {"strides", {"adjacent-slots", "contiguous-beta"}},
      {"far-strides", {"slot-offset-wraps", "token-offset-wraps"}},
      {"pace-4-8", {"wide-heads-ignored", "unrounded-key-in-step", "key-not-renormalised"}},
      {"empty-state", {"empty-group", "zero-key-divides"}},
      {"one-sided", {"range-without-zero"}},
      {"tiny-values", {"normal-scales-only"}},
      {"huge-values", {"uncapped-scale"}},
      {"faint-rows", {"epsilon-on-mean", "epsilon-as-clamp"}},
      {"infinite-gates", {"factored-decay", "unclamped-gate"}},
      {"periods", {"eight-at-most", "flush-early"}},
      {"many-sequences", {"grid-limit"}},
      {"tails", {"lone-row-dropped", "whole-interval-lost"}},
      {"exact-rounding",
       {"rounds-late", "never-rounds", "rounds-once", "counts-from-batch", "interval-ignored"}},
      {"empty", {"empty-skipped", "empty-zeroed", "narrow-scale"}},
      {"fresh", {"fresh-ignored", "fresh-by-factor"}}};
  for (const auto& [family, names] : faults) {
    if (std::ranges::find(names, fault) != names.end()) return family;
  }
  return "ordinary";
}

// The correct kernels are the operation's variants, and the built-in ones.
Suite suite_of(const Planting& planting, const std::vector<std::string>& size_traits) {
  const auto maker_of = [&planting](const char* name, Run run, bool needs_packed) {
    return [=, &planting](PrecisionClass precision) {
      return kernel_of(planting, name, run, precision, needs_packed);
    };
  };
  Suite suite{.operation = &find_operation(planting.op, operations()),
              .precision = planting.precision,
              .sound = maker_of("sound", planting.sound, false),
              .size_traits = size_traits};
  for (const Fault& fault : planting.faults) {
    suite.faults.push_back({std::string(planting.prefix) + fault.name, fault.kind, fault.summary,
                            "", maker_of(fault.name, fault.run, fault.needs_packed)});
  }
  for (const CorrectKernel& correct : planting.correct_kernels) {
    suite.correct_kernels.emplace_back([make = maker_of(correct.name, correct.run, false),
                                        correct] { return make(correct.precision); });
  }
  for (const Kernel& kernel : built_in_kernels("cpu")) {
    if (&make_target(kernel).operation() == suite.operation)
      suite.correct_kernels.emplace_back([=] { return kernel; });
  }
  return suite;
}

Suite pool_suite_of(const Planting& planting) {
  Suite suite = suite_of(planting, {"tokens", "value_heads"});
  for (size_t i = 0; i < suite.faults.size(); ++i)
    suite.faults[i].family = family_for(planting.faults[i].name);
  suite.cases_in_tests = 90;
  return suite;
}

}  // namespace

Suite pace_quantize_suite() { return suite_of(quantize_planting(), {"heads"}); }
Suite pace_dequantize_suite() { return suite_of(dequantize_planting(), {"heads"}); }
Suite pace_prefill_suite() { return pool_suite_of(prefill_planting()); }
Suite pace_decode_suite() { return pool_suite_of(decode_planting()); }

}  // namespace assay::fuzz
