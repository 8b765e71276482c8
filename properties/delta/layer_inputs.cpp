#include "assay/properties/delta/layer_inputs.h"

#include <array>
#include <cmath>

#include "assay/core/error.h"
#include "assay/reference/delta/gates.h"
#include "assay/reference/input_checks.h"

namespace assay::delta {
namespace {

constexpr std::array kByRow{"q", "k", "v", "beta", "g"};

void resolve_gates(Call& call, const std::optional<HonestModel>& model) {
  if (call.conventions.has("gate") && call.conventions.text("gate") == "linear")
    reject("raw gates have no linear form");
  const Tensor raw = floating_tensor(call.inputs, "g", 2, "[T, HV]");
  const Tensor a_log = shaped_tensor(call.inputs, "A_log", {raw.extent(1)}, "[HV]");
  const Tensor dt_bias = shaped_tensor(call.inputs, "dt_bias", {raw.extent(1)}, "[HV]");
  const Rounding rounding(PrecisionClass::fp32, raw.dtype(), model ? model->index : 0);
  std::vector<double> gates = raw.values();
  for (int64_t i = 0; i < raw.size(); ++i) {
    const double rate = a_log.get(i % raw.extent(1));
    const double bias = dt_bias.get(i % raw.extent(1));
    gates[i] = model ? modelled_log_gate(rounding, gates[i], rate, bias)
                     : raw_log_gate(gates[i], rate, bias);
  }
  call.inputs["g"] = Tensor(DType::fp64, raw.shape(), gates);
  call.inputs.erase("A_log");
  call.inputs.erase("dt_bias");
}

}  // namespace

int64_t spare_tokens(const Call& call) {
  const auto offsets = call.inputs.find("cu_seqlens");
  if (offsets == call.inputs.end() || offsets->second.size() == 0) return 0;
  if (!call.options.has("spare_rows") || !call.options.flag("spare_rows")) return 0;
  const auto tokens =
      static_cast<double>(floating_tensor(call.inputs, "q", 3, "[T, H, K]").extent(0));
  const double end = offsets->second.get(offsets->second.size() - 1);
  return end >= 0 && end < tokens ? static_cast<int64_t>(tokens - end) : 0;
}

Call made_plain(const Call& call, const std::optional<HonestModel>& model) {
  Call plain = call;
  plain.options.erase("spare_rows");
  if (const int64_t spare = spare_tokens(call); spare > 0) {
    const int64_t tokens = call.inputs.at("q").extent(0);
    for (const char* name : kByRow) {
      const auto input = plain.inputs.find(name);
      if (input == plain.inputs.end() || input->second.shape().empty()) continue;
      const int64_t per_token = input->second.extent(0) / tokens;
      input->second = input->second.slice(0, 0, input->second.extent(0) - spare * per_token);
    }
  }
  if (call.inputs.contains("A_log") || call.inputs.contains("dt_bias")) resolve_gates(plain, model);
  return plain;
}

Tensor with_spare_rows(const Tensor& tensor, int64_t rows) {
  Shape shape = tensor.shape();
  shape.front() = rows;
  return concatenate(
      {tensor, Tensor(tensor.dtype(), shape, std::vector<double>(element_count(shape), NAN))});
}

void add_gate_parameters(Random random, int64_t heads, bool slow, Call& call) {
  Tensor& a_log = call.inputs["A_log"] = Tensor(DType::fp32, {heads});
  Tensor& dt_bias = call.inputs["dt_bias"] = Tensor(DType::fp32, {heads});
  for (int64_t head = 0; head < heads; ++head) {
    a_log.set(head, random["A_log"][head].uniform(slow ? -6 : 0, slow ? 0 : 2.7));
    dt_bias.set(head, random["dt_bias"][head].uniform(-7, -2));
  }
}

void add_layer_inputs(const Recipe& recipe, Call& call) {
  const auto wants = [&](const char* knob, const char* tensor) {
    return recipe.knobs.has(knob) && recipe.knobs.flag(knob) && call.inputs.contains(tensor);
  };
  if (wants("raw_gates", "g")) {
    const Random random = Random(recipe.seed)["raw gates"];
    const bool is_extreme = recipe.family == "raw-gates";
    Tensor& g = call.inputs.at("g");
    for (int64_t i = 0; i < g.size(); ++i) {
      constexpr std::array kOffsets{0, 0, 0, 0, 0, 25, -25, 100};
      const int offset = is_extreme ? kOffsets.at(random[i]["far"].below(kOffsets.size())) : 0;
      g.set(i, random[i].normal() + offset);
    }
    add_gate_parameters(random, g.extent(1), is_extreme, call);
  }
  if (!wants("spare_rows", "cu_seqlens") || call.options.has("dense")) return;
  constexpr int64_t kSpareTokens = 5;
  const int64_t updates = recipe.knobs.integer("updates");
  for (const std::string name : kByRow) {
    if (!call.inputs.contains(name)) continue;
    const int64_t per_token = name == "q" || name == "g" ? 1 : updates;
    call.inputs[name] = with_spare_rows(call.inputs.at(name), kSpareTokens * per_token);
  }
  call.options.set("spare_rows", true);
}

}  // namespace assay::delta
