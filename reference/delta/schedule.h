// The many equal ways to order the delta rule's computation.
#pragma once

#include <cstdint>
#include <vector>

#include "assay/reference/precision.h"

namespace assay::delta {

enum class Form : uint8_t { recurrent, direct, wy };

// How a chunked backward pass finds d_g, which is a sum of terms that mostly cancel.
enum class GateSum : uint8_t {
  keys,          // Within each chunk, from the gradients of q and k.
  chunk_values,  // Within each chunk, from q·d_q − v·d_v.
  values,        // The same, back from the end of the sequence.
};

struct RowRange {
  int64_t begin;
  int64_t end;
};

struct Schedule {
  std::vector<RowRange> chunks_of(int64_t rows) const;

  Form form = Form::recurrent;
  int64_t chunk_rows = 64;
  bool align_to_end = false;   // The short chunk comes first.
  bool other_operand = false;  // A product's factors go to its other operand.
  bool blockwise_inverse = false;
  GateSum gate_sum = GateSum::keys;
};

inline constexpr int kModels = 16;
// That of an honest model, for a stream of so many rows.
Schedule model_schedule(const Precision& precision, int model, int64_t rows);

}  // namespace assay::delta
