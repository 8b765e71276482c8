#pragma once

#include <vector>

#include "assay/golden/vector.h"

namespace assay::golden {

std::vector<Vector> pace_quantize_vectors();
std::vector<Vector> pace_dequantize_vectors();
std::vector<Vector> pace_prefill_vectors();
std::vector<Vector> pace_decode_vectors();

// The quantizer is defined in fp32, so more digits would give these two no better answer.
Results solve_pace_quantize(const Calls& calls);
Results solve_pace_dequantize(const Calls& calls);
Results solve_pace_prefill_precisely(const Calls& calls);
Results solve_pace_decode_precisely(const Calls& calls);

Vector pace_prefill_by_hand();
Vector pace_decode_by_hand();

// The options of a quantizer.
Settings grid_options(int64_t bits, const char* grid, const char* axis, int64_t group);

}  // namespace assay::golden
