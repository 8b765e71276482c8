#include "assay/reference/delta/prefill_problem.h"

#include <cmath>

#include "assay/core/error.h"
#include "assay/reference/input_checks.h"

namespace assay::delta {
namespace {

Integers read_boundaries(const Tensor& offsets, int64_t tokens) {
  if (offsets.shape().size() != 1 || offsets.size() < 2 || is_floating(offsets.dtype())) {
    reject("cu_seqlens is {} of shape {}, but must be at least two integers",
           name_of(offsets.dtype()), to_string(offsets.shape()));
  }
  const std::vector<double> values = offsets.values();
  if (values[0] != 0) reject("cu_seqlens starts at {:.0f}, but must start at 0", values[0]);
  for (size_t i = 1; i < values.size(); ++i) {
    if (values[i] < values[i - 1]) {
      reject("cu_seqlens falls from {:.0f} to {:.0f} at index {}", values[i - 1], values[i], i);
    }
  }
  if (values.back() != static_cast<double>(tokens)) {
    reject("cu_seqlens ends at {:.0f}, but q has {} tokens", values.back(), tokens);
  }
  return {values.begin(), values.end()};
}

}  // namespace

Conventions Conventions::parse(const Settings& settings) {
  Conventions result;
  for (const auto& [name, value] : settings) {
    if (name == "state") {
      result.transposed_state = convention_choice(settings, name, {"kv", "vk"}) == 1;
    } else if (name == "gate") {
      result.linear_gate = convention_choice(settings, name, {"log", "linear"}) == 1;
    } else if (name == "heads") {
      result.tiled_heads = convention_choice(settings, name, {"grouped", "tiled"}) == 1;
    } else if (name == "norm") {
      result.clamped_norm = convention_choice(settings, name, {"sum", "max"}) == 1;
    } else if (name == "epsilon") {
      result.epsilon = settings.number(name);
      if (!(result.epsilon > 0)) reject("epsilon must be positive, not {}", result.epsilon);
    } else {
      reject("unknown convention {}: use state, gate, heads, norm or epsilon", name);
    }
  }
  return result;
}

PrefillProblem::PrefillProblem(const TensorMap& inputs, const Settings& options,
                               const Settings& convention_settings)
    : conventions(Conventions::parse(convention_settings)) {
  require_known_names(inputs, {"q", "k", "v", "beta", "g", "initial_state", "cu_seqlens"}, options,
                      {"scale", "l2norm", "dense"});
  q = floating_tensor(inputs, "q", 3, "[T, H, K]");
  tokens = q.extent(0);
  key_heads = q.extent(1);
  key_dim = q.extent(2);
  if (key_heads == 0 || key_dim == 0) reject("q has an empty head: {}", to_string(q.shape()));

  const int64_t rows = floating_tensor(inputs, "k", 3, "[T·n, H, K]").extent(0);
  if (tokens > 0 && (rows == 0 || rows % tokens != 0)) {
    reject("k has {} rows, which is no positive multiple of q's {} tokens", rows, tokens);
  }
  updates = tokens > 0 ? rows / tokens : 1;
  k = shaped_tensor(inputs, "k", {tokens * updates, key_heads, key_dim}, "[T·n, H, K]");

  value_heads = floating_tensor(inputs, "v", 3, "[T·n, HV, V]").extent(1);
  value_dim = inputs.at("v").extent(2);
  v = shaped_tensor(inputs, "v", {rows, value_heads, value_dim}, "[T·n, HV, V]");
  if (value_heads == 0 || value_dim == 0) reject("v has an empty head: {}", to_string(v.shape()));
  if (value_heads % key_heads != 0) {
    reject("v has {} heads, which is no multiple of k's {}", value_heads, key_heads);
  }

  beta = shaped_tensor(inputs, "beta", {rows, value_heads}, "[T·n, HV]");
  if (inputs.contains("g")) g = shaped_tensor(inputs, "g", {tokens, value_heads}, "[T, HV]");
  boundaries = inputs.contains("cu_seqlens") ? read_boundaries(inputs.at("cu_seqlens"), tokens)
                                             : Integers{0, tokens};
  if (inputs.contains("initial_state")) {
    initial_state = shaped_tensor(inputs, "initial_state", state_shape(),
                                  conventions.transposed_state ? "[N, HV, V, K]" : "[N, HV, K, V]");
  }

  if (options.has("scale")) scale = options.number("scale");
  l2norm = options.has("l2norm") && options.flag("l2norm");
  if (options.has("dense") && options.flag("dense")) {
    for (int64_t sequence = 1; sequence < sequences(); ++sequence) {
      if (length(sequence) != length(0)) reject("dense is set, but cu_seqlens has unequal lengths");
    }
  }
}

int64_t PrefillProblem::key_head(int64_t value_head) const {
  return conventions.tiled_heads ? value_head % key_heads : value_head / (value_heads / key_heads);
}

double PrefillProblem::log_gate(int64_t token, int64_t value_head) const {
  if (!g) return 0;
  const double stored = g->get(token * value_heads + value_head);
  return conventions.linear_gate ? std::log(stored) : stored;
}

Shape PrefillProblem::state_shape() const {
  if (conventions.transposed_state) return {sequences(), value_heads, value_dim, key_dim};
  return {sequences(), value_heads, key_dim, value_dim};
}

}  // namespace assay::delta
