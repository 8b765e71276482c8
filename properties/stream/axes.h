// The axes and tensors of a stream of tokens, which the delta rule's operations and PACE's share.
#pragma once

#include <vector>

#include "assay/properties/engine/tensor_spec.h"

namespace assay::delta {

Axis value_heads_axis();
// Without `is_long`, sequences have a few tokens, as in a decode step.
std::vector<Axis> stream_axes(bool is_long);
// q, k, v, beta, and with the flags `gated` also g.
std::vector<TensorSpec> stream_tensors(const Settings& gated);
std::map<std::string, std::string> stream_roundings();

// Roughly what the truth and the first models of delta.prefill take.
double seconds_to_judge_stream(const Settings& knobs);

}  // namespace assay::delta
