#include "assay/properties/delta/decode_families.h"

#include <algorithm>
#include <set>

#include "assay/properties/stream/families.h"
#include "assay/properties/stream/workloads.h"

namespace assay::delta {
namespace {

using namespace std::string_literals;
using Values = std::vector<Value>;

Family::Sweep batches(const std::vector<Integers>& lengths) {
  return {"lengths", as_lists(lengths)};
}

Family::Sweep pool_types() { return {"pool_type", {"fp32"s, "bf16"s}}; }

std::vector<Family> pool_families() {
  const Settings scattered{{"scattered", true}};
  const Family::Sweep mixed = batches({{1, 1, 1, 1, 1}, {2, 1, 3, 1}, {4, 4, 4}});
  return {
      {.name = "tokens",
       .summary = "1 to 16 tokens a sequence",
       .cases = 6,
       .sweeps = {batches({{1}, {16}, {2, 2}, {3, 9, 1, 16}, {8, 8}, {15, 5}})}},
      {.name = "slots",
       .summary = "permuted slots in a larger, dirty pool, over several calls",
       .needs = scattered,
       .prefers = {{"calls", int64_t{3}}},
       .sweeps = {mixed},
       .follows = {pool_types()}},
      {.name = "padding",
       .summary = "some or all sequences are padding",
       .cases = 6,
       .needs = scattered,
       .sweeps = {{"padding", {"some"s, "all"s}}, mixed}},
      {.name = "fresh",
       .summary = "recycled slots that hold NaN, and must start from zero",
       .cases = 3,
       .needs = {{"fresh", true}},
       .sweeps = {mixed}},
      {.name = "rollback",
       .summary = "speculative steps, each of which goes on from some accepted count",
       .needs = scattered.with({{"speculative", true}}),
       .prefers = {{"calls", int64_t{3}}, {"key_heads", int64_t{1}}, {"key_dim", int64_t{16}}},
       .sweeps = {batches({{4, 4, 4, 4}, {16, 16}, {3, 1, 2, 5}, {2, 2}})},
       .follows = {pool_types()}},
      {.name = "raw-gates",
       .summary = "gates from a, b, A_log and dt_bias, with a and b out to 100",
       .needs = {{"raw_gates", true}, {"gate", true}},
       .sweeps = {mixed},
       .follows = {{"double_beta", {false, true}}}},
      {.name = "gate-views",
       .summary = "gates as the halves of one projection, and each alone as a view",
       .cases = 6,
       .needs = {{"layout", "padded"s}, {"gate", true}},
       .prefers = {{"lengths", Integers{1, 1, 1}}, {"padding", "none"s}, {"key_dim", int64_t{16}}},
       .sweeps = {{"layout_of", {"all"s, "a"s, "b"s, "all"s, "g"s, "beta"s}}},
       .follows = {{"raw_gates", {true, true, true, false, false, false}}},
       .has_properties = false},
      {.name = "weak-writes",
       .summary = "small updates at decay 0.9999, which a narrow state or decay loses",
       .prefers =
           {{"calls", int64_t{4}}, {"gate", true}, {"raw_gates", false}, {"key_dim", int64_t{16}}},
       .sweeps = {batches({{16}, {1, 1}})},
       .follows = {pool_types()},
       .has_properties = false},
  };
}

// Those of delta.prefill that make sense for a few tokens.
std::vector<Family> borrowed_families() {
  const std::set<std::string> borrowed{
      "ordinary",      "head-sizes",    "head-groups",  "options",          "updates",
      "nan-neighbour", "no-decay",      "strong-decay", "infinite-gates",   "reflections",
      "one-key",       "faint-rows",    "long-keys",    "outlier-channels", "uneven-rows",
      "exact-swaps",   "many-sequences"};
  std::vector<Family> families;
  for (Family family : prefill_families()) {
    if (!borrowed.contains(family.name)) continue;
    const auto is_dropped = [](const Family::Sweep& sweep) {
      return sweep.first == "lengths" || sweep.first == "initial_state";
    };
    std::erase_if(family.sweeps, is_dropped);
    for (Settings* knobs : {&family.prefers, &family.needs}) {
      knobs->erase("initial_state");
      knobs->erase("lengths");
    }
    const Style& style = style_of(family.name);
    // Raw gates have a distribution of their own.
    if (!has_usual_gates(family.name) || style.betas != Betas::usual ||
        style.keys == Keys::unnormalised) {
      family.needs.set("raw_gates", false);
    }
    if (family.finish) {
      family.needs = family.needs.with(
          {{"lengths", Integers{1, 1}}, {"calls", int64_t{1}}, {"speculative", false}});
    }
    families.push_back(family);
  }
  return families;
}

}  // namespace

std::vector<Knob> decode_knobs() {
  const Values flags{false, true};
  const Values seldom{false, false, true};
  std::vector<Knob> knobs = prefill_knobs();
  std::erase_if(knobs, [](const Knob& knob) {
    return knob.name == "initial_state" || knob.name == "lengths";
  });
  knobs.insert(
      knobs.end(),
      {{"lengths", batches({{1}, {1, 1, 1}, {1, 1, 1, 1}, {2, 2}, {4, 1, 3}, {7, 7}}).second},
       {"pool_type", pool_types().second, {}, KnobCost::variant},
       {"raw_gates", flags, seldom, KnobCost::recompiles},
       {"double_beta", flags, seldom, KnobCost::recompiles},
       {"fresh", flags, seldom, KnobCost::recompiles},
       {"speculative", flags, seldom, KnobCost::recompiles},
       {"scattered", flags, {false, true, true}},
       {"padding", {"none"s, "some"s, "all"s}, {"none"s, "none"s, "some"s}},
       {"calls", {int64_t{1}, int64_t{2}, int64_t{4}}, {int64_t{1}, int64_t{1}, int64_t{2}}}});
  return knobs;
}

std::vector<Settings> decode_variants() {
  std::vector<Settings> variants = prefill_variants();
  for (size_t i = 0; i < variants.size(); ++i) {
    variants[i].erase("initial_state");
    variants[i].set("pool_type", pool_types().second[i % 2]);
  }
  return variants;
}

std::vector<Family> decode_families() {
  std::vector<Family> families = borrowed_families();
  const std::vector<Family> own = pool_families();
  families.insert(families.begin() + 1, own.begin(), own.end());
  return families;
}

std::string value_family(const std::string& family) {
  const std::set<std::string> ordinary{"tokens",   "slots",     "padding",   "fresh",
                                       "rollback", "raw-gates", "gate-views"};
  return ordinary.contains(family) ? "ordinary" : family;
}

std::vector<Preset> decode_presets() {
  return {
      {"vllm", "vLLM's fused_recurrent_gated_delta_rule and fused_sigmoid_gating_delta_rule_update",
       R"({"device": "cuda", "precision": "fp32", "variants": 4,
           "conventions": {"state": "vk", "slot_zero": "padding", "padded_output": "any"},
           "domain": {"updates": 1, "gate": true, "fresh": false, "double_beta": false,
                      "layout": ["contiguous", "padded", "far"]}})"},
      {"vllm-packed", "vLLM's fused_recurrent_gated_delta_rule_packed_decode",
       R"({"device": "cuda", "precision": "fp32", "variants": 4,
           "conventions": {"state": "vk", "slot_zero": "padding", "padded_output": "any"},
           "domain": {"updates": 1, "lengths": 1, "gate": true, "raw_gates": true, "fresh": false,
                      "double_beta": false, "speculative": false,
                      "layout": ["contiguous", "padded", "far"]}})"},
      {"sglang-decode",
       "SGLang's fused_recurrent_gated_delta_rule_update and "
       "fused_sigmoid_gating_delta_rule_update",
       R"({"device": "cuda", "precision": "fp32", "variants": 4,
           "conventions": {"state": "vk", "padded_output": "any"},
           "domain": {"updates": 1, "gate": true, "fresh": false, "double_beta": false,
                      "speculative": false, "layout": ["contiguous", "padded", "far"]}})"},
      {"sglang-packed", "SGLang's fused_recurrent_gated_delta_rule_packed_decode",
       R"({"device": "cuda", "precision": "fp32", "variants": 4, "conventions": {"state": "vk"},
           "domain": {"updates": 1, "lengths": 1, "gate": true, "raw_gates": true, "fresh": false,
                      "double_beta": false, "speculative": false,
                      "layout": ["contiguous", "padded", "far"]}})"},
      {"flashinfer-decode",
       "FlashInfer's gated_delta_rule_decode_pretranspose and gated_delta_rule_mtp",
       R"({"device": "cuda", "precision": "fp32", "variants": 4,
           "conventions": {"state": "vk", "slot_zero": "scratch", "padded_output": "any"},
           "domain": {"dtype": "bf16", "beta_type": "input", "key_dim": 128, "value_dim": 128,
                      "updates": 1, "packed": false, "gate": true, "raw_gates": true, "fresh": false,
                      "double_beta": false, "speculative": false, "layout": ["contiguous", "padded"]}})"},
      {"fla",
       "flash-linear-attention's fused_recurrent_gated_delta_rule, with the pool as its states",
       R"({"device": "cuda", "precision": "fp32", "variants": 4,
           "domain": {"dtype": ["bf16", "fp16"], "key_dim": {"max": 256}, "updates": 1, "gate": true,
                      "pool_type": "fp32", "raw_gates": false, "fresh": false, "speculative": false,
                      "scattered": false, "padding": "none"}})"},
  };
}

std::vector<Workload> decode_workloads() {
  Settings usual = prefill_workloads().front().knobs.with({{"lengths", Integers{1}},
                                                           {"packed", false},
                                                           {"pool_type", "fp32"s},
                                                           {"raw_gates", false},
                                                           {"double_beta", false},
                                                           {"fresh", false},
                                                           {"speculative", false},
                                                           {"scattered", false},
                                                           {"padding", "none"s},
                                                           {"calls", int64_t{1}},
                                                           {"repeats", int64_t{128}}});
  usual.erase("initial_state");
  return {{"D1", "128 sequences of 1 token, 16 key and 32 value heads, an fp32 pool", "ordinary",
           usual},
          {"D1-bf16", "D1 with a bf16 pool", "ordinary", usual.with({{"pool_type", "bf16"s}})},
          {"D2", "D1 with 1 sequence", "ordinary", usual.with({{"repeats", int64_t{1}}})}};
}

}  // namespace assay::delta
