// Parts of a call of any of the delta operations, as calls of their own.
#pragma once

#include <functional>
#include <vector>

#include "assay/properties/engine/case.h"
#include "assay/reference/delta/prefill_problem.h"

namespace assay::delta {

// The stream of tokens of a call of delta.prefill or delta.backward.
PrefillProblem problem_of(const Call& call);

// Tokens [begin, end) of one sequence.
struct Piece {
  int64_t sequence;
  int64_t begin;
  int64_t end;
};

// Each piece becomes a sequence, with the states or the slot of the one that it came from.
Call select_pieces(const Call& call, const PrefillProblem& stream,
                   const std::vector<Piece>& pieces);
inline Call select_pieces(const Call& call, const std::vector<Piece>& pieces) {
  return select_pieces(call, problem_of(call), pieces);
}
// Every sequence, from the token that `begin` gives for its length to the one that `end` gives.
std::vector<Piece> pieces_of(const PrefillProblem& problem,
                             const std::function<int64_t(int64_t)>& begin,
                             const std::function<int64_t(int64_t)>& end);
// The rows of two calls' outputs, as one call has them whose sequences the `tails` finish.
Tensor join_outputs(const Tensor& of_heads, const Tensor& of_tails,
                    const std::vector<Piece>& tails);

// These heads, in this order.
Call select_heads(const Call& call, const Integers& key_heads, const Integers& value_heads);

// A copy in which `change` has rewritten each head's part of the rows [begin, end).
Tensor with_rows_changed(const Tensor& tensor, int64_t begin, int64_t end,
                         const std::function<void(std::vector<double>&)>& change);
Tensor scaled(const Tensor& tensor, double factor);

}  // namespace assay::delta
