// The launches behind codebook.h. Their arguments have passed its checks.
#pragma once

#include "assay/gpu/ncp/codebook.h"
#include "assay/gpu/rowwise/totals.h"

namespace assay::gpu::ncp {

// [M, S·w] as [M, S, w].
template <class Void>
Strided<Void, 3> by_segments(const Segmented& a, const Strided<Void, 2>& x) {
  return {x.data, {x.stride[0], a.channels * x.stride[1], x.stride[1]}};
}

inline Parts take_codebooks(const Segmented& a, int64_t count, Queue& queue) {
  return take_parts(queue, count, a.channels, a.codewords, a.segments);
}

// One block for each multiprocessor, as near as the segments allow.
inline int64_t parts_for(const Segmented& a, int block_rows) {
  return std::min<int64_t>(std::max(multiprocessors() / a.segments, 1),
                           (a.concepts + int64_t{block_rows} - 1) / block_rows);
}

// Parts are those of the codebook's gradient. For the VQ loss they are Σ (codeword − concept).
namespace portable {
void assign(const Assign& a, Queue& queue);
void mix(const Mixture& a, Queue& queue);
Parts mix_backward(const MixtureBackward& a, Queue& queue);
Parts residuals(const Assigned& a, Queue& queue);
}  // namespace portable

// This and the next need Hopper.
namespace tf32 {
void assign(const Assign& a, Queue& queue);
void mix(const Mixture& a, Queue& queue);
Parts mix_backward(const MixtureBackward& a, Queue& queue);
Parts codebook_gradient(const MixtureBackward& a, Queue& queue);  // Its second half.
}  // namespace tf32

namespace tensor_cores {
inline constexpr int kSide = 128;  // The most codewords, and channels. Also for tf32.

void assign(const Assign& a, Queue& queue);
void mix(const Mixture& a, Queue& queue);
Parts mix_backward(const MixtureBackward& a, Queue& queue);
void vq_gradient(const VqLossBackward& a, const Factor& factor, Queue& queue);
}  // namespace tensor_cores

}  // namespace assay::gpu::ncp
