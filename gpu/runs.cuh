// A few adjacent elements of a tensor, in registers as fp32.
#pragma once

#include "assay/gpu/numbers.cuh"

namespace assay::gpu {

template <int Count>
struct Run {
  float x[Count];
};

// Where they are. Only the first `count` exist, and the rest load as zeros.
struct RunPlace {
  const void* data;
  FloatType type;
  int64_t first;
  int64_t stride;
  int count;
};

// For any type, stride and count: one element at a time.
struct AnyAccess {
  template <int Count>
  __device__ static Run<Count> load(const RunPlace& at) {
    Run<Count> run;
#pragma unroll
    for (int i = 0; i < Count; ++i)
      run.x[i] = i < at.count ? load_float(at.data, at.type, at.first + i * at.stride) : 0;
    return run;
  }

  template <int Count>
  __device__ static void store(const RunPlace& at, const Run<Count>& run) {
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      if (i < at.count)
        store_float(const_cast<void*>(at.data), at.type, at.first + i * at.stride, run.x[i]);
    }
  }
};

// For whole runs of adjacent elements, aligned to their size or to 16 bytes.
template <class Element>
struct WideAccess {
  template <int Count>
  __device__ static Run<Count> load(const RunPlace& at) {
    const Words<Count> words = *address<Count>(at);
    Run<Count> run;
#pragma unroll
    for (int i = 0; i < Count; i += 2) {
      float2 pair;
      if constexpr (Narrow<Element>) {
        pair = unpack<Element>(words.x[i / 2]);
      } else {
        pair = {__uint_as_float(words.x[i]), __uint_as_float(words.x[i + 1])};
      }
      run.x[i] = pair.x;
      run.x[i + 1] = pair.y;
    }
    return run;
  }

  template <int Count>
  __device__ static void store(const RunPlace& at, const Run<Count>& run) {
    Words<Count> words;
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      if constexpr (Narrow<Element>) {
        if (i % 2 == 0) words.x[i / 2] = pack<Element>(run.x[i], run.x[i + 1]);
      } else {
        words.x[i] = __float_as_uint(run.x[i]);
      }
    }
    *address<Count>(at) = words;
  }

 private:
  template <int Count, int Bytes = Count * sizeof(Element)>
  struct alignas(Bytes < 16 ? Bytes : 16) Words {
    uint32_t x[Bytes / 4];
  };

  template <int Count>
  __device__ static Words<Count>* address(const RunPlace& at) {
    return reinterpret_cast<Words<Count>*>(static_cast<Element*>(const_cast<void*>(at.data)) +
                                           at.first);
  }
};

// Whether every row along the last axis is adjacent elements from a multiple of 16 bytes.
template <class Element, int Rank>
bool has_aligned_rows(const Strided<Element, Rank>& tensor, FloatType type) {
  bool aligned = reinterpret_cast<uintptr_t>(tensor.data) % 16 == 0 && tensor.stride[Rank - 1] == 1;
  for (int axis = 0; axis + 1 < Rank; ++axis)
    aligned &= tensor.stride[axis] % (type == FloatType::fp32 ? 4 : 8) == 0;
  return aligned;
}

}  // namespace assay::gpu
