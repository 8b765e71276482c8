#include "assay/properties/stream/aliases.h"

#include <algorithm>

#include "assay/core/error.h"
#include "assay/properties/stream/stream.h"

namespace assay::delta {
namespace {

constexpr int64_t kMostSequences = 1 << 22;

std::map<std::string, std::string> other_names() {
  const std::map<std::string, std::vector<std::string>> by_own_name{
      {"q", {"query", "queries", "query_states"}},
      {"k", {"key", "keys", "key_states"}},
      {"v", {"value", "values", "value_states"}},
      {"beta", {"betas"}},
      {"g", {"log_gate", "log_decay", "log_alpha"}},
      {"initial_state", {"state", "init_state", "h0", "s0", "recurrent_state"}},
      {"cu_seqlens", {"cu_seq_lens", "cu_seqlens_q", "query_start_loc"}},
      {"o", {"out", "output", "core_attn_out"}},
      {"final_state", {"ht", "output_state", "last_recurrent_state"}},
      {"A_log", {"a_log"}},
      {"l2norm", {"use_qk_l2norm_in_kernel", "use_qk_l2norm"}}};
  std::map<std::string, std::string> names;
  for (const auto& [own, others] : by_own_name) {
    for (const std::string& other : others) names[other] = own;
  }
  return names;
}

std::map<std::string, std::string> ambiguous_names() {
  const std::string gate = "save the natural logarithm of the decay as g";
  const std::string lengths = "save the running sum of the lengths, from 0, as cu_seqlens";
  return {{"gate", gate},       {"decay", gate},
          {"alpha", gate},      {"a", gate},
          {"lengths", lengths}, {"seq_lens", lengths},
          {"seqlens", lengths}, {"b", "save the step size, after its sigmoid, as beta"}};
}

// [B, T, …] becomes [B·T, …], as B sequences of one length.
void fold_batch(Call& call) {
  if (!call.inputs.contains("q") || call.inputs.at("q").shape().size() != 4) return;
  const Shape query = call.inputs.at("q").shape();
  const int64_t batch = query[0];
  if (batch < 1 || batch > kMostSequences) {
    reject("q has shape {}: a batch holds 1 to {} sequences", to_string(query), kMostSequences);
  }
  const std::map<std::string, size_t> ranks{{"q", 4}, {"k", 4}, {"v", 4}, {"beta", 3},
                                            {"g", 3}, {"a", 3}, {"b", 3}, {"d_o", 4}};
  for (auto& [name, tensor] : call.inputs) {
    if (!ranks.contains(name)) continue;
    Shape shape = tensor.shape();
    if (shape.size() != ranks.at(name) || shape[0] != batch) {
      reject("{} has shape {}, but must have {} axes, the first being the batch axis of q {}", name,
             to_string(shape), ranks.at(name), to_string(query));
    }
    shape.erase(shape.begin());
    shape[0] *= batch;
    tensor = tensor.reshaped(shape);
  }
  // One row is one sequence to delta.prefill, but a batch of single tokens to delta.decode.
  if (batch == 1 && (call.inputs.contains("cu_seqlens") || !call.inputs.contains("slots"))) return;
  if (call.inputs.contains("cu_seqlens")) {
    reject("q has a batch axis of {}, but with cu_seqlens it must be 1", batch);
  }
  if (query[1] * batch > INT32_MAX) reject("q has too many tokens: {}", to_string(query));
  Tensor boundaries(DType::int32, {batch + 1});
  for (int64_t i = 0; i <= batch; ++i) boundaries.set(i, static_cast<double>(i * query[1]));
  call.inputs["cu_seqlens"] = boundaries;
  call.options.set("dense", true);
}

}  // namespace

void to_stream_types(Call& call) {
  if (!call.inputs.contains("v")) return;
  DType input = call.inputs.at("v").dtype();
  const auto differs = [&](const char* name) {
    return call.inputs.contains(name) && call.inputs.at(name).dtype() != input;
  };
  if ((input != DType::bf16 && input != DType::fp16) || differs("q") || differs("k")) {
    input = DType::fp32;
  }
  for (auto& [name, tensor] : call.inputs) {
    const DType wanted = kernel_type(name, tensor.dtype(), input);
    // Indices that are no integers are left for the operation to refuse.
    if (is_floating(wanted) || !is_floating(tensor.dtype())) tensor = tensor.to(wanted);
  }
}

void check_stream_knobs(const Settings& knobs) {
  const double sequences =
      knobs.number("repeats") * static_cast<double>(knobs.integers("lengths").size());
  if (sequences > kMostSequences) reject("it has more than {} sequences", kMostSequences);
  // Keeps products of these within 64 bits. No such case would fit in memory.
  double product = 1;
  for (const char* name : {"key_heads", "group", "key_dim", "value_dim", "updates"}) {
    product *= knobs.number(name);
  }
  if (product > 0x1p40) reject("its heads are too large for the limit on case memory");
}

Aliases prefill_aliases() {
  return {.names = other_names(), .ambiguous = ambiguous_names(), .fold_batch = fold_batch};
}

}  // namespace assay::delta
