// Properties of a batch of sequences, which each of the delta operations has.
#pragma once

#include <functional>
#include <vector>

#include "assay/properties/engine/property.h"
#include "assay/reference/delta/prefill_problem.h"

namespace assay::delta {

using StreamOf = std::function<PrefillProblem(const Call&)>;

Property packed_separate(const StreamOf& stream_of);
Property batch_invariant(const StreamOf& stream_of);
Property fresh_offsets(const StreamOf& stream_of);

// Holds if part(outputs) keeps its bits when the kernel gets `other` in place of the trial's call.
// `fault` takes the first row that changed. A kernel whose reruns differ cannot be held to this.
PropertyOutcome keeps_bits(Trial& trial, const Call& other,
                           const std::function<Tensor(const TensorMap&)>& part,
                           const std::function<std::string(int64_t row)>& fault);

// A token inside a chunk of any usual size, in the longest sequence. Nothing if all are too short.
std::optional<int64_t> inner_token(const PrefillProblem& stream);

}  // namespace assay::delta
