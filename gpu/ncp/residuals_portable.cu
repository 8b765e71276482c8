// Σ (codeword − concept) for any type, size and strides. A lane has one channel of 128 codewords in
// shared memory, and adds its concepts in their order. So the time and the order of summing do not
// depend on how unevenly the codewords are used.
#include "assay/gpu/ncp/block_sum.cuh"
#include "assay/gpu/ncp/codebook_kernels.h"

namespace assay::gpu::ncp::portable {
namespace {

constexpr int kBand = 128;    // Codewords.
constexpr int kBatch = 32;    // Concepts.
constexpr int kTogether = 4;  // Of those, whose sums are read before any is written.

template <class Element>
struct Batch {
  Element x[kBatch];
  int index;  // Of this lane's concept.
};

// A block is one warp.
template <class Element>
__global__ void __launch_bounds__(32)
    ncp_residuals_portable(const __grid_constant__ Assigned a,
                           const __grid_constant__ Input<3> pooled, Parts parts) {
  // Each codeword's sum, and itself. The last place takes the concepts of other bands.
  __shared__ float2 table[kBand + 1][32];
  unsigned rest = blockIdx.x;
  const auto digit = [&](unsigned base) {
    const unsigned own = rest % base;
    rest /= base;
    return static_cast<int>(own);
  };
  const int column = digit(parts_of(a.channels, 32)) * 32 + lane();
  const int band = digit(parts_of(a.codewords, kBand)) * kBand;
  const int segment = digit(a.segments);
  const int channel = min(column, a.channels - 1);
  const int codewords = min(a.codewords - band, kBand);
  const Element* const codebook = static_cast<const Element*>(a.codebook.data) +
                                  segment * a.codebook.stride[0] + channel * a.codebook.stride[2];
  const Element* const points = static_cast<const Element*>(pooled.data) +
                                segment * pooled.stride[1] + channel * pooled.stride[2];
  const auto fetch = [&](int64_t first) {
    Batch<Element> batch;
    const int64_t row = first + lane();
    batch.index =
        row < a.concepts ? a.index.data[row * a.index.stride[0] + segment * a.index.stride[1]] : -1;
    const int count = min(a.concepts - first, int64_t{kBatch});
    const Element* point = points + first * pooled.stride[0];
#pragma unroll
    for (int i = 0; i < kBatch; ++i, point += pooled.stride[0])
      batch.x[i] = i < count ? *point : Element{};
    return batch;
  };
  const auto add = [&](const Batch<Element>& batch) {
    const unsigned place = min(batch.index - static_cast<unsigned>(band), unsigned{kBand});
#pragma unroll
    for (int i = 0; i < kBatch; i += kTogether) {
      unsigned places[kTogether];
      float2 entries[kTogether];
#pragma unroll
      for (int k = 0; k < kTogether; ++k) {
        places[k] = __shfl_sync(kWholeWarp, place, i + k);
        entries[k] = table[places[k]][lane()];
      }
#pragma unroll
      for (int k = 0; k < kTogether; ++k) {
#pragma unroll
        for (int before = 0; before < k; ++before) {
          if (places[before] == places[k]) entries[k].x = entries[before].x;
        }
        entries[k].x += entries[k].y - static_cast<float>(batch.x[i + k]);
        table[places[k]][lane()].x = entries[k].x;
      }
    }
  };

  const int64_t step = parts.count * kBatch;
  int64_t first = rest * int64_t{kBatch};
  Batch<Element> even = fetch(first);
#pragma unroll 32
  for (int n = 0; n <= kBand; ++n)
    table[n][lane()] = {
        0, static_cast<float>(codebook[(band + min(n, codewords - 1)) * a.codebook.stride[1]])};
#pragma unroll 1
  for (; first < a.concepts; first += 2 * step) {
    const Batch<Element> odd = fetch(first + step);
    add(even);
    even = fetch(first + 2 * step);
    add(odd);
  }
  float* const own = parts[rest] + (int64_t{segment} * a.codewords + band) * a.channels + column;
#pragma unroll 8
  for (int n = 0; n < codewords; ++n) {
    if (column < a.channels) own[int64_t{n} * a.channels] = table[n][lane()].x;
  }
}

}  // namespace

Parts residuals(const Assigned& a, Queue& queue) {
  Parts parts{};
  with_element(a.type, [&]<class Element>(Element) {
    const auto kernel = ncp_residuals_portable<Element>;
    const int64_t each = parts_of(a.channels, 32) * parts_of(a.codewords, kBand) * a.segments;
    const int64_t shares = std::max<int64_t>(resident(kernel, {INT_MAX, 32}).blocks / each, 1);
    parts = take_codebooks(a, std::min(shares, parts_of(a.concepts, 2 * kBatch)), queue);
    start(queue, kernel, {parts.count * each, 32}, a, by_segments(a, a.pooled), parts);
  });
  return parts;
}

}  // namespace assay::gpu::ncp::portable
