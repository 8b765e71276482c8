// What the contracts of the delta operations have in common: a stream of tokens, in heads.
#pragma once

#include <string>
#include <vector>

#include "assay/properties/engine/contract.h"
#include "assay/reference/delta/prefill_problem.h"

namespace assay::delta {

// The type in which a kernel gets this input, if v has type `input` and it came in `given`.
DType kernel_type(const std::string& name, DType given, DType input);
// The reference takes any floating-point types. Throws InputError unless these are a kernel's.
void require_kernel_types(const Call& call);

// The knobs, with the traits of their stream.
Settings with_stream_traits(const Settings& knobs);
Settings describe_stream(const Call& call, const PrefillProblem& stream);
std::string phrase_stream(const Call& call, const PrefillProblem& stream);
// The same problem for a kernel with these Conventions.
Call adapt_stream(const Call& call, const PrefillProblem& stream, const Conventions& wanted);

// One for each sequence and head of a tensor whose axes start with tokens or updates, and heads.
// Each is in the group of that sequence and head.
std::vector<Block> row_blocks(const PrefillProblem& stream, const Shape& shape);
// One for each matrix of a tensor of states, in a group of its own.
std::vector<Block> state_blocks(const Shape& shape);
// An element of a tensor of rows: "token 64 of sequence 0, head 1, channel 5".
std::string locate_in_rows(const PrefillProblem& stream, const Shape& shape, int64_t index);

// A kernel that ignores one of these optional inputs or options, for each that the calls have.
std::vector<Rival> rivals_that_ignore(const std::vector<std::string>& names, const Calls& calls);

// A reference that knows an output to be exact returns it in the kernel's type.
inline JudgeKind exact_unless_wide(const Tensor& truth) {
  return truth.dtype() == DType::fp64 ? JudgeKind::budget : JudgeKind::exact;
}

}  // namespace assay::delta
