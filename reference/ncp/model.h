// The whole model in one pass: logits, losses and gradients.
#pragma once

#include "assay/reference/ncp/network.h"
#include "assay/reference/ncp/weights.h"

namespace assay::ncp {

struct Batch {
  Integers tokens{};
  Integers cu_seqlens{};  // Empty: one document.
  Integers labels{};      // Beside the tokens, not shifted. Empty: the tokens themselves.
};

// Mistakes that the model can make on purpose, so that a wrong port can be matched with one.
struct Slips {
  // By how many tokens a concept arrives early: k − 1 if it is not shifted at all, −1 if it is
  // late.
  int64_t prediction_lead = 0;
  int64_t route_lead = 0;       // The same for the decoder's CRC from the concept module,
  int64_t route_layer = kNone;  // in this layer alone, or in all.
  bool ncp_moves_targets = false;
  bool vq_moves_concepts = false;
};

// Micro-batches' rows follow one another, and their losses are those of one batch.
//   logits [T, V], mtp_logits [T, V], concepts [M, d], predicted [M, d]
//   encoder.0, concept.0, decoder.0, …: each block's output
//   ntp, ncp, vq, mtp, and their weighted sum, total: [1, 1]
// Throws InputError for a malformed batch.
NamedVars forward(const Network& network, const std::vector<Batch>& batches,
                  const Slips& slips = {});

struct Evaluation {
  TensorMap outputs{};  // As above, in fp64. The losses have no axes.
  TensorMap gradients{};
};

// `loss` names the one to differentiate, or is empty. Throws InputError.
Evaluation evaluate(const Model& model, const std::vector<Batch>& batches,
                    const std::string& loss = "", const Slips& slips = {},
                    const std::unique_ptr<Tape>& tape = fp64_tape());

bool is_loss(const std::string& output);

}  // namespace assay::ncp
