// Parts of a call of delta.prefill, as calls of their own.
#pragma once

#include <functional>
#include <vector>

#include "assay/properties/engine/case.h"
#include "assay/reference/delta/prefill_problem.h"

namespace assay::delta {

inline PrefillProblem problem_of(const Call& call) {
  return {call.inputs, call.options, call.conventions};
}

// Tokens [begin, end) of one sequence.
struct Piece {
  int64_t sequence;
  int64_t begin;
  int64_t end;
};

// Each piece becomes a sequence, which starts from the initial state of the one that it came from.
Call select_pieces(const Call& call, const std::vector<Piece>& pieces);
// Every sequence, from the token that `begin` gives for its length to the one that `end` gives.
std::vector<Piece> pieces_of(const PrefillProblem& problem,
                             const std::function<int64_t(int64_t)>& begin,
                             const std::function<int64_t(int64_t)>& end);

// These heads, in this order.
Call select_heads(const Call& call, const Integers& key_heads, const Integers& value_heads);

}  // namespace assay::delta
