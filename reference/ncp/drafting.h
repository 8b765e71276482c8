// The concept-conditioned drafter, and greedy verification of anyone's drafts.
#pragma once

#include "assay/reference/ncp/decoding.h"

namespace assay::ncp {

inline constexpr int64_t kLongestDraft = 16;

struct Drafter {
  // Row i scores the token i + 1 places after `last`, which the target has not yet been fed.
  // The embedding and the head are the target's. Throws InputError.
  Tensor logits(const Decoding& target, int64_t last) const;

  TensorMap weights;  // Those of drafter_parameters.
  int64_t layers = 5;
  int64_t horizon = kLongestDraft;
};

// The tokens that may follow `last`.
using Proposer = std::function<Integers(const Decoding& target, int64_t last)>;

struct Speculation {
  // Tokens committed in a round, its correction or bonus included.
  double mean_acceptance_length() const;

  Integers tokens{};
  Integers committed{};  // In each round.
};

// The same tokens as generate(), with one pass of the target for each draft.
Speculation speculate(const Model& model, const Proposer& propose, const Integers& prompt,
                      int64_t count);

}  // namespace assay::ncp
