// The arithmetic of the emulated kernel.
#pragma once

#include <vector>

#include "assay/core/dtype.h"
#include "assay/fuzz/delta/emulation.h"
#include "assay/fuzz/small_matrix.h"

namespace assay::fuzz {

// One chunk of one head's stream of updates. Every row has its token's query.
struct ChunkInputs {
  SmallMatrix q, k, v;
  std::vector<float> beta, gate;
  DType dtype;
  bool gated;
  int64_t first_row;  // Within the sequence.
  int64_t updates;    // Rows for each token.
};

SmallMatrix scale_rows(const std::vector<float>& factors, const SmallMatrix& x);

// Both arguments must outlive it.
class ChunkStep {
 public:
  ChunkStep(const Emulation& emulation, const ChunkInputs& in);

  // Returns an unscaled output for every row, and moves the state past the chunk.
  SmallMatrix run(SmallMatrix& state) const;

  // --- What the backward pass is made of too.

  SmallMatrix product(const SmallMatrix& a, const SmallMatrix& b) const;
  // (I + A)⁻¹, and its product.
  SmallMatrix inverse(const SmallMatrix& a) const;
  SmallMatrix solve(const SmallMatrix& inverse, const SmallMatrix& x) const;
  // X Kᵀ ⊙ D
  SmallMatrix decayed_scores(const SmallMatrix& x) const;
  // A, the strictly lower part of diag(β) (K Kᵀ ⊙ D).
  SmallMatrix interactions() const;
  // V − diag(e^G) K S
  SmallMatrix missing(const SmallMatrix& state) const;
  // As it is kept between chunks.
  SmallMatrix carried(const SmallMatrix& state) const;
  float decay(int64_t i, int64_t j) const;
  const std::vector<float>& from_start() const { return from_start_; }
  const std::vector<float>& to_end() const { return to_end_; }

 private:
  SmallMatrix operand(const SmallMatrix& x) const;
  SmallMatrix corrections(const SmallMatrix& state) const;
  float last_sum() const;
  SmallMatrix series(const SmallMatrix& a, int64_t terms, bool as_operands) const;

  const Emulation& emulation_;
  const ChunkInputs& in_;
  int64_t rows_;
  std::vector<float> sums_;
  std::vector<float> from_start_;  // The decay up to each row.
  std::vector<float> to_end_;      // And after it.
};

}  // namespace assay::fuzz
