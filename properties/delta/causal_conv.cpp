#include "assay/reference/delta/causal_conv.h"

#include "assay/properties/delta/layer_parts.h"
#include "assay/properties/on_tape.h"

namespace assay::delta {
namespace {

using namespace std::string_literals;

Operation description() {
  const Settings keeps_state{{"output_final_state", true}};
  const Settings everything = keeps_state.with({{"bias", true}, {"initial_state", true}});
  const Settings at_full_size{{"dtype", "bf16"s}, {"width", int64_t{8192}}, {"taps", int64_t{4}},
                              {"silu", true},     {"bias", false},          {"packed", true}};
  return {
      .name = "delta.conv",
      .summary = "a short causal convolution of each channel, and then SiLU",
      .axes = {{"sequences", "N", AxisRole::independent},
               {"tokens", "T", AxisRole::sequential},
               {"width", "d"},
               {"taps", "W", AxisRole::channel, {4, 4, 3}, {2, 3, 4}, {4}, Integers{8}, {}, {}, 2},
               {.name = "", .symbol = "P", .follows = [](const Problem& p) { return p["W"] - 1; }}},
      .tensors = {{"x", "T d", Kind::activation},
                  {"weight", "d W", Kind::weight},
                  {.name = "bias", .axes = "d", .kind = Kind::state, .when = {{"bias", true}}},
                  {.name = "initial_state",
                   .axes = "N P d",
                   .kind = Kind::activation,
                   .when = {{"initial_state", true}}},
                  {"cu_seqlens", {}, Kind::offsets},
                  output("out", "T d"),
                  {.name = "final_state",
                   .axes = "N P d",
                   .role = Role::output,
                   .when = keeps_state,
                   .judge = JudgeKind::exact}},
      .options = {{"silu", {false, true}, true}, {"output_final_state", {false, true}, false}},
      .packing = Packing{"T", "N"},
      .intermediates = {"T d W", "T d W"},
      .small_case = everything.with({{"packed", true}, {"lengths", Integers{5, 2, 9}}}),
      .families = {{.name = "decode",
                    .summary = "one token of each sequence, or fewer than the state has rows",
                    .needs = keeps_state.with({{"packed", true}, {"initial_state", true}}),
                    .sweeps = {{"lengths", as_lists({Integers(5, 1), {1}, {2, 1, 0, 2}})}},
                    .borrows_values = true}},
      .workloads = {{"full", "4 sequences of 8,192 tokens, at width 8192", "ordinary",
                     at_full_size.with({{"lengths", Integers(4, 8192)},
                                        {"initial_state", false},
                                        {"output_final_state", false}})},
                    {"step", "one token of 256 sequences, at width 8192", "ordinary",
                     at_full_size.with(keeps_state)
                         .with({{"lengths", Integers(256, 1)}, {"initial_state", true}})}}};
}

autodiff::Vars compute(const Arguments& a) {
  const auto [y, final_state] = causal_conv(a["x"], a["weight"], a.optional("bias"),
                                            a.optional("initial_state"), a.problem.lengths);
  // Frameworks store the convolution before SiLU reads it.
  autodiff::Vars results{
      a.options.flag("silu") ? apply(autodiff::Function::silu, y.tape().activation(y)) : y};
  if (a.options.flag("output_final_state")) results.push_back(final_state);
  return results;
}

}  // namespace

const std::vector<Operation>& causal_conv_operations() {
  static const std::vector<Operation> both = with_backward(description(), compute);
  return both;
}

}  // namespace assay::delta
