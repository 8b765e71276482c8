#include "assay/reference/delta/decode_problem.h"

#include <map>

#include "assay/core/error.h"
#include "assay/reference/input_checks.h"

namespace assay::delta {
namespace {

PrefillProblem tokens_of(const TensorMap& inputs, Settings options, const Settings& conventions) {
  require_known_names(inputs,
                      {"q", "k", "v", "beta", "g", "b", "a", "A_log", "dt_bias", "cu_seqlens",
                       "pool", "slots", "fresh", "token_slots"},
                      options, {"scale", "l2norm", "dense", "double_beta"});
  const bool raw = inputs.contains("b");
  for (const char* name : {"a", "A_log", "dt_bias"}) {
    if (inputs.contains(name) != raw) reject("raw gates are a, b, A_log and dt_bias, all four");
  }
  if (raw && (inputs.contains("beta") || inputs.contains("g"))) {
    reject("the gates come as beta and g, or raw as a and b, but not both");
  }
  if (options.has("double_beta") && !raw) reject("double_beta applies to raw gates only");
  options.erase("double_beta");
  TensorMap own;
  for (const char* name : {"q", "k", "v", "beta", "g", "cu_seqlens"}) {
    if (inputs.contains(name)) own[name] = inputs.at(name);
  }
  if (raw) {
    const Tensor& v = floating_tensor(inputs, "v", 3, "[T·n, HV, V]");
    const int64_t tokens = floating_tensor(inputs, "q", 3, "[T, H, K]").extent(0);
    own["beta"] = shaped_tensor(inputs, "b", {v.extent(0), v.extent(1)}, "[T·n, HV]");
    own["g"] = shaped_tensor(inputs, "a", {tokens, v.extent(1)}, "[T, HV]");
  }
  PrefillProblem problem(own, options, conventions);
  if (!own.contains("cu_seqlens")) {
    problem.boundaries.resize(problem.tokens + 1);
    for (int64_t token = 0; token <= problem.tokens; ++token) problem.boundaries[token] = token;
  }
  if (raw) problem.conventions.linear_gate = false;
  return problem;
}

Integers slots_in(const DecodeProblem& p, const TensorMap& inputs, const std::string& name,
                  int64_t count, const char* what) {
  using SlotZero = PoolConventions::SlotZero;
  Integers slots;
  for (const double slot : integer_list(inputs, name, count, what)) {
    if (slot < DecodeProblem::kNoSlot || slot >= static_cast<double>(p.pool.extent(0))) {
      reject("{} holds {:.0f}, but pool has {} slots", name, slot, p.pool.extent(0));
    }
    if (slot == 0 && p.conventions.slot_zero == SlotZero::scratch) {
      reject("{} holds 0, but that slot is scratch", name);
    }
    const bool is_padding = slot == 0 && p.conventions.slot_zero == SlotZero::padding;
    slots.push_back(is_padding ? DecodeProblem::kNoSlot : static_cast<int64_t>(slot));
  }
  return slots;
}

std::vector<DecodeProblem::Store> stores_of(const DecodeProblem& p, const TensorMap& inputs) {
  const bool speculates = inputs.contains("token_slots");
  const Integers token_slots =
      speculates ? slots_in(p, inputs, "token_slots", p.tokens.tokens, "token") : Integers{};
  std::vector<DecodeProblem::Store> stores;
  for (int64_t sequence = 0; sequence < p.tokens.sequences(); ++sequence) {
    const int64_t length = p.tokens.length(sequence);
    if (length > kMostDecodeTokens || (length == 0 && !p.is_padding(sequence))) {
      reject("cu_seqlens gives sequence {} {} tokens, but it must have 1 to {}", sequence, length,
             kMostDecodeTokens);
    }
    if (p.is_padding(sequence)) continue;
    if (!speculates) stores.push_back({sequence, length, p.slots[sequence]});
    for (int64_t t = 0; speculates && t < length; ++t) {
      const int64_t slot = token_slots[p.tokens.boundaries[sequence] + t];
      if (slot != DecodeProblem::kNoSlot) stores.push_back({sequence, t + 1, slot});
    }
  }
  return stores;
}

// Sequences run side by side, so the result would depend on their order.
void require_own_slots(const DecodeProblem& p) {
  std::map<int64_t, int64_t> writers;
  for (const auto& [sequence, tokens, slot] : p.stores) {
    if (!writers.emplace(slot, sequence).second) reject("slot {} of pool is written twice", slot);
  }
  for (int64_t sequence = 0; sequence < p.tokens.sequences(); ++sequence) {
    const auto writer = writers.find(p.slots[sequence]);
    if (writer != writers.end() && writer->second != sequence) {
      reject("slot {} of pool is read by sequence {} and written by sequence {}", writer->first,
             sequence, writer->second);
    }
  }
}

}  // namespace

PoolConventions PoolConventions::take(Settings& settings) {
  PoolConventions result;
  if (settings.has("slot_zero")) {
    result.slot_zero = static_cast<SlotZero>(
        convention_choice(settings, "slot_zero", {"ordinary", "padding", "scratch"}));
  }
  result.any_padded_output = settings.has("padded_output") &&
                             convention_choice(settings, "padded_output", {"zero", "any"}) == 1;
  settings.erase("slot_zero");
  settings.erase("padded_output");
  return result;
}

DecodeProblem::DecodeProblem(const TensorMap& inputs, const Settings& options,
                             Settings convention_settings)
    : conventions(PoolConventions::take(convention_settings)),
      tokens(tokens_of(inputs, options, convention_settings)) {
  const char* axes =
      tokens.conventions.transposed_state ? "[slots, HV, V, K]" : "[slots, HV, K, V]";
  Shape shape = tokens.state_shape();
  shape[0] = floating_tensor(inputs, "pool", 4, axes).extent(0);
  pool = shaped_tensor(inputs, "pool", shape, axes);
  if (inputs.contains("b")) {
    a_log = shaped_tensor(inputs, "A_log", {tokens.value_heads}, "[HV]");
    dt_bias = shaped_tensor(inputs, "dt_bias", {tokens.value_heads}, "[HV]");
    if (options.has("double_beta") && options.flag("double_beta")) largest_beta = 2;
  }
  slots = slots_in(*this, inputs, "slots", tokens.sequences(), "sequence");
  fresh.resize(slots.size());
  if (inputs.contains("fresh")) {
    const std::vector<double> flags = integer_list(inputs, "fresh", tokens.sequences(), "sequence");
    for (size_t i = 0; i < flags.size(); ++i) fresh[i] = flags[i] != 0;
  }
  stores = stores_of(*this, inputs);
  require_own_slots(*this);
}

}  // namespace assay::delta
