// Finding a row's document in a packed batch.
#pragma once

#include "assay/gpu/rowwise/launch.h"

namespace assay::gpu::rowwise {

// The last i below `count` with begin(i) ≤ `row`. That passes over empty documents.
template <class Begin>
__host__ __device__ int owner_of(int row, int count, Begin begin) {
  int low = 0;
  while (count > 1) {
    const int half = count / 2;
    if (begin(low + half) <= row) low += half;
    count -= half;
  }
  return low;
}

struct Range {
  int begin;
  int end;
};

// It never reaches outside the `rows`, whatever the offsets hold.
__host__ __device__ inline Range range_of(const int32_t* offsets, int index, int rows) {
  if (offsets == nullptr) return {0, rows};
  const int begin = min(max(offsets[index], 0), rows);
  return {begin, min(max(offsets[index + 1], begin), rows)};
}

__host__ __device__ inline Range document_of(const Documents& documents, int row, int rows) {
  if (documents.offsets == nullptr) return {0, rows};
  return range_of(documents.offsets,
                  owner_of(row, documents.count, [&](int i) { return documents.offsets[i]; }),
                  rows);
}

}  // namespace assay::gpu::rowwise
