// A row spread over threads.
#pragma once

#include "assay/gpu/rowwise/access.cuh"

namespace assay::gpu::rowwise {

inline constexpr int kShare = 16;
inline constexpr int kRowThreads = 512;
inline constexpr int kWidestRow = kShare * kRowThreads;
inline constexpr float kEpsilon = 1e-6F;

using Values = Run<kShare>;

// A thread's `Count` elements of any row. Adjacent threads take adjacent words. What lies past the
// row's end loads as 0, and is not stored.
template <class Access, int Count = kShare>
class Share {
 public:
  static constexpr int kLength = Access::kLength;
  static constexpr int kWords = Count / kLength;
  struct Raw {
    typename Access::Word word[kWords];
  };

  // Among `threads`, which together begin at column `first`.
  __device__ Share(Access access, int width, int thread, int threads, int first = 0)
      : access_(access),
        width_(width),
        first_(first + thread * kLength),
        step_(threads * kLength) {}
  // Among the block. Each warp has adjacent columns, so a thread's words are a constant apart.
  __device__ Share(Access access, int width, int first = 0)
      : Share(access, width, threadIdx.x % 32, 32, first + threadIdx.x / 32 * 32 * Count) {}

  __device__ int past_first(int i) const { return i / kLength * step_ + i % kLength; }
  __device__ int column(int i) const { return first_ + past_first(i); }
  __device__ bool has(int i) const { return Access::kIsWhole || column(i - i % kLength) < width_; }

  template <class Void, int Rank>
  __device__ auto row(const Strided<Void, Rank>& tensor, int64_t index) const {
    return slice(tensor, index, access_.size());
  }

  template <Use How = Use::once, class Void>
  __device__ Raw fetch(const Strided<Void, 1>& row) const {
    const void* const own = own_start(row);
    Raw raw{};
#pragma unroll
    for (int i = 0; i < Count; i += kLength) {
      if (has(i))
        raw.word[i / kLength] = access_.template fetch<How>(own, row.stride[0], past_first(i));
    }
    return raw;
  }
  template <class Void>
  __device__ Raw fetch(const Strided<Void, 2>& matrix, int64_t index) const {
    return fetch(row(matrix, index));
  }
  __device__ static Run<Count> widen(const Raw& raw) {
    return tabulate<Count>(
        [&](int i) { return Access::widen(raw.word[i / kLength], i % kLength); });
  }
  template <class Void>
  __device__ Run<Count> load(const Strided<Void, 2>& matrix, int64_t index) const {
    return widen(fetch(matrix, index));
  }
  __device__ Run<Count> weights(const Input<1>& row) const { return widen(fetch<Use::often>(row)); }

  __device__ void store(const Output<1>& row, const Run<Count>& values) const {
    void* const own = own_start(row);
#pragma unroll
    for (int i = 0; i < Count; i += kLength) {
      access_.store(own, row.stride[0], past_first(i),
                    tabulate<kLength>([&](int k) { return values.x[i + k]; }), has(i));
    }
  }
  __device__ void store(const Output<2>& matrix, int64_t index, const Run<Count>& values) const {
    store(row(matrix, index), values);
  }
  // To a row of the workspace, which is as aligned as the tensors' rows are.
  __device__ void store_part(float* row, const Run<Count>& values) const {
    constexpr int kStep = kLength < 4 ? 1 : 4;
#pragma unroll
    for (int i = 0; i < Count; i += kStep) {
      if (!has(i)) continue;
      if constexpr (kStep == 1) {
        row[column(i)] = values.x[i];
      } else {
        *reinterpret_cast<float4*>(row + column(i)) = {values.x[i], values.x[i + 1],
                                                       values.x[i + 2], values.x[i + 3]};
      }
    }
  }

 private:
  // Opaque to the compiler, which would otherwise keep a 64-bit offset for every word.
  template <class Void>
  __device__ Void* own_start(const Strided<Void, 1>& row) const {
    const Strided<Void, 1> columns{row.data, {kLength == 1 ? row.stride[0] : 1}};
    Void* start = from_column(columns, first_, access_.size()).data;
    asm("" : "+l"(start));
    return start;
  }

  Access access_;
  int width_;
  int first_;
  int step_;
};

inline bool fits_a_block(int width, Queue& queue) {
  return queue.require(width > 0 && width <= kWidestRow, "the width must be from 1 to 8192");
}

inline float reciprocal(int count) { return 1 / static_cast<float>(count); }

// A block for each row, with a thread for each share.
inline Grid whole_rows(int64_t rows, int width, int share = kShare) {
  return {rows, static_cast<int>(32 * parts_of(width, 32 * share))};
}

// For work that has no sum along a row, which may so be cut into pieces for several blocks.
template <int Count = kShare>
struct Pieces {
  explicit Pieces(int of_width)
      : width(of_width), count(static_cast<int>(parts_of(width, 256 * Count))) {}

  Grid grid(int64_t rows) const {
    return {rows * count, static_cast<int>(32 * parts_of(width, int64_t{32} * Count * count))};
  }

  __device__ int row() const { return blockIdx.x / count; }
  template <class Access>
  __device__ Share<Access, Count> share(Access access) const {
    return Share<Access, Count>(access, width, blockIdx.x % count * blockDim.x * Count);
  }

  int width;
  int count;
};

// How many rows to have in flight, given that for 16-bit ones. Others take twice the room.
template <class Access>
__host__ __device__ constexpr int depth_for(int narrow) {
  return Access::kIsNarrow ? narrow : (narrow + 1) / 2;
}

// Calls visit(i, fetch(i)) for each i below `count`, with `Batch` fetches in flight at a time.
template <int Batch, class Fetch, class Visit>
__device__ __forceinline__ void for_each_fetched(int count, Fetch fetch, Visit visit) {
#pragma unroll 1
  for (int first = 0; first < count; first += Batch) {
    decltype(fetch(0)) items[Batch];
#pragma unroll
    for (int k = 0; k < Batch; ++k) items[k] = fetch(min(first + k, count - 1));
#pragma unroll
    for (int k = 0; k < Batch; ++k) {
      if (first + k < count) visit(first + k, items[k]);
    }
  }
}

}  // namespace assay::gpu::rowwise
