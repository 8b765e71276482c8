// Parameters and compute, counted from the shapes of the model's weights.
#pragma once

#include "assay/reference/ncp/weights.h"

namespace assay::ncp {

// Of those whose names start with `prefix`, in these groups or in any.
int64_t count_parameters(const Parameters& parameters, const std::vector<Group>& groups = {},
                         const std::string& prefix = "");

// Training FLOPs for one token: three times the forward pass, with two to a multiply-add. Norms,
// activations and the embedding's look-up are left out.
struct Flops {
  double total() const { return blocks + attention + routing + concept_path + head + mtp; }

  double blocks = 0;  // Their matrices.
  double attention = 0;
  double routing = 0;
  double concept_path = 0;  // Prediction heads, mixture and assignment.
  double head = 0;
  double mtp = 0;  // Its projection, its block and a second use of the head.
};

// In documents of `context` tokens. Throws InputError.
Flops flops_per_token(const Config& config, int64_t context);

struct Account {
  int64_t parameters = 0;
  int64_t block = 0;
  int64_t codebooks = 0;
  int64_t vq_adaptation = 0;
  // In units of one block on every token.
  double parameter_blocks = 0;
  double compute_blocks = 0;
};

Account account_of(const Config& config);

}  // namespace assay::ncp
