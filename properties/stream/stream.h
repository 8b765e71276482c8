// What the operations of the delta operations have in common: a stream of tokens, in heads.
#pragma once

#include <string>
#include <vector>

#include "assay/properties/engine/operation.h"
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

// An element of a tensor of rows: "token 64 of sequence 0, head 1, channel 5".
std::string locate_in_rows(const PrefillProblem& stream, const Shape& shape, int64_t index);

// A kernel that ignores one of these optional inputs or options, for each that the calls have.
std::vector<Slip> slips_that_ignore(const std::vector<std::string>& names, const Calls& calls);

}  // namespace assay::delta
