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

// Returns an unscaled output for every row, and moves the state past the chunk.
SmallMatrix advance_chunk(const Emulation& emulation, const ChunkInputs& chunk, SmallMatrix& state);

}  // namespace assay::fuzz
