// Programs as calls of delta.prefill, in whatever sizes a kernel takes.
//
// Keys and values are padded with zeros. A step with more updates than a token has is spread over
// several tokens, and spare updates have β = 0.
#pragma once

#include "assay/properties/engine/operation.h"
#include "assay/reference/delta/theory/program.h"

namespace assay::delta {

// Into one sequence and key head of a blank call, as far as it fits.
void write_program(const Program& program, int64_t sequence, int64_t key_head, Call& call);

// Runs each program as one sequence with these knobs, which must have room for its state, and an
// initial state. Outputs are brought back to a scale of 1 and the program's own query.
Solver solver_for(const Settings& knobs, const RunCall& run);
// In double.
Solver reference_solver();

}  // namespace assay::delta
