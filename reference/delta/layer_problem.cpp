#include <utility>

#include "assay/core/error.h"
#include "assay/reference/delta/layer.h"
#include "assay/reference/input_checks.h"

namespace assay::delta {
namespace {

void check_weights(const LayerProblem& p, int64_t width) {
  const int64_t heads = p.value_heads;
  const auto require = [&](const char* name, const Shape& shape, const char* axes) {
    shaped_tensor(p.inputs, name, shape, axes);
  };
  const auto allow = [&](const char* name, const Shape& shape, const char* axes) {
    if (p.has(name)) require(name, shape, axes);
  };
  require("w_q", {p.key_heads, p.key_dim, width}, "[H, K, D]");
  require("w_k", {p.updates, p.key_heads, p.key_dim, width}, "[n, H, K, D]");
  require("w_v", {p.updates, heads, p.value_dim, width}, "[n, HV, V, D]");
  require("w_beta", {p.updates, heads, width}, "[n, HV, D]");
  if (p.has("w_g") || p.has("A_log") || p.has("dt_bias")) {
    require("w_g", {heads, width}, "[HV, D]");
    require("A_log", {heads}, "[HV]");
    require("dt_bias", {heads}, "[HV]");
  }
  const auto taps = [&](const char* name) {
    return p.has(name) && !p.inputs.at(name).shape().empty() ? p.inputs.at(name).shape().back() : 0;
  };
  allow("conv_q", {p.key_heads, p.key_dim, taps("conv_q")}, "[H, K, taps]");
  allow("conv_k", {p.updates, p.key_heads, p.key_dim, taps("conv_k")}, "[n, H, K, taps]");
  allow("conv_v", {p.updates, heads, p.value_dim, taps("conv_v")}, "[n, HV, V, taps]");
  allow("norm", {p.value_dim}, "[V]");
  allow("w_gate", {heads, p.value_dim, width}, "[HV, V, D]");
  allow("w_o", {width, heads, p.value_dim}, "[D, HV, V]");
}

}  // namespace

LayerProblem::LayerProblem(TensorMap tensors, const Settings& options)
    : inputs(std::move(tensors)),
      tokens(floating_tensor(inputs, "x", 2, "[T, D]").extent(0)),
      updates(floating_tensor(inputs, "w_v", 4, "[n, HV, V, D]").extent(0)),
      key_heads(floating_tensor(inputs, "w_q", 3, "[H, K, D]").extent(0)),
      value_heads(inputs.at("w_v").extent(1)),
      key_dim(inputs.at("w_q").extent(1)),
      value_dim(inputs.at("w_v").extent(2)) {
  require_known_names(inputs,
                      {"x", "w_q", "w_k", "w_v", "w_beta", "w_g", "A_log", "dt_bias", "conv_q",
                       "conv_k", "conv_v", "norm", "w_gate", "w_o"},
                      options, {"silu_v", "double_beta", "norm_epsilon"});
  for (const auto& [name, tensor] : inputs) {
    if (tensor.size() == 0) reject("{} is empty: it has shape {}", name, to_string(tensor.shape()));
  }
  if (value_heads % key_heads != 0) {
    reject("w_v has {} heads, which is no multiple of w_q's {}", value_heads, key_heads);
  }
  check_weights(*this, inputs.at("x").extent(1));
  silu_v = options.has("silu_v") && options.flag("silu_v");
  if (options.has("double_beta") && options.flag("double_beta")) largest_beta = 2;
  if (options.has("norm_epsilon")) norm_epsilon = options.number("norm_epsilon");
  if (!(norm_epsilon > 0)) reject("norm_epsilon must be positive, not {}", norm_epsilon);
}

Shape LayerProblem::output_shape() const {
  return {tokens, has("w_o") ? inputs.at("x").extent(1) : value_heads * value_dim};
}

}  // namespace assay::delta
