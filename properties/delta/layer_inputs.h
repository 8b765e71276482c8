// What a layer may hand to delta.prefill beyond the rule's own inputs. With `A_log` and `dt_bias`,
// g is raw: the log gate is −exp(A_log) · softplus(g + dt_bias). With the option `spare_rows`,
// cu_seqlens may end before the tensors do, as in a buffer that a graph was captured on. The spare
// rows may hold anything, and so may those of o.
#pragma once

#include "assay/core/random.h"
#include "assay/properties/engine/operation.h"

namespace assay::delta {

inline bool is_plain(const Call& call) {
  return !call.inputs.contains("A_log") && !call.options.has("spare_rows");
}
// These two throw InputError.
int64_t spare_tokens(const Call& call);
// The same problem with neither, and with the gates as the truth or a model finds them.
Call made_plain(const Call& call, const std::optional<HonestModel>& model = std::nullopt);

// Follows the knobs `raw_gates` and `spare_rows`.
void add_layer_inputs(const Recipe& recipe, Call& call);
// With so many more rows, full of NaN.
Tensor with_spare_rows(const Tensor& tensor, int64_t rows);

// A raw gate's A_log and dt_bias: those that layers start training with, or else slower rates.
void add_gate_parameters(Random random, int64_t heads, bool slow, Call& call);

}  // namespace assay::delta
