// The two ways to reach a row in memory, and the choice between them.
//
// A thread fetches a `Word` of `kLength` adjacent elements, and widens it only when it is needed:
// until then the load can stay in flight, and 16-bit numbers take half the registers.
#pragma once

#include <climits>

#include "assay/gpu/rowwise/launch.h"
#include "assay/gpu/rowwise/values.cuh"

namespace assay::gpu::rowwise {

// Rows that are read once stay out of L1, which then holds the weights.
enum class Use { once, often };

// For adjacent elements from a multiple of a word's size.
template <class Element, int Length = 16 / sizeof(Element)>
struct Aligned {
  using Type = Element;
  static constexpr int kLength = Length;
  static constexpr int kBytes = Length * sizeof(Element);
  static constexpr bool kIsNarrow = Narrow<Element>;
  static constexpr bool kIsWhole = false;
  struct alignas(kBytes) Word {
    uint32_t x[kBytes / 4];
  };

  __host__ __device__ static constexpr int size() { return sizeof(Element); }

  template <Use How>
  __device__ static Word fetch(const void* row, int64_t /*stride*/, int64_t column) {
    const Word* from = reinterpret_cast<const Word*>(static_cast<const Element*>(row) + column);
    if constexpr (How == Use::once && kBytes == 16) {
      Word w;
      asm volatile("ld.global.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
                   : "=r"(w.x[0]), "=r"(w.x[1]), "=r"(w.x[2]), "=r"(w.x[3])
                   : "l"(from));
      return w;
    } else if constexpr (kBytes == 16) {
      Word w;
      asm volatile("ld.global.L1::evict_last.v4.u32 {%0, %1, %2, %3}, [%4];"
                   : "=r"(w.x[0]), "=r"(w.x[1]), "=r"(w.x[2]), "=r"(w.x[3])
                   : "l"(from));
      return w;
    } else {
      __builtin_assume(__isGlobal(from));
      return *from;
    }
  }

  __device__ static float widen(const Word& word, int i) {
    if constexpr (kIsNarrow) {
      const float2 pair = unpack<Element>(word.x[i / 2]);
      return i % 2 == 0 ? pair.x : pair.y;
    } else {
      return __uint_as_float(word.x[i]);
    }
  }

  // With a branch for `is_inside`, each word would work out its address anew.
  __device__ static void store(void* row, int64_t /*stride*/, int64_t column,
                               const Run<Length>& run, bool is_inside) {
    if constexpr (kBytes == 16) {
      const auto bits = [&](int i) {
        if constexpr (kIsNarrow) {
          return pack<Element>(run.x[2 * i], run.x[2 * i + 1]);
        } else {
          return __float_as_uint(run.x[i]);
        }
      };
      asm volatile(
          "{ .reg .pred inside; setp.ne.b32 inside, %5, 0;\n"
          "@inside st.global.L1::no_allocate.v4.u32 [%0], {%1, %2, %3, %4}; }" ::"l"(
              static_cast<Element*>(row) + column),
          "r"(bits(0)), "r"(bits(1)), "r"(bits(2)), "r"(bits(3)), "r"(int{is_inside}));
    } else if (is_inside) {
      __builtin_assume(__isGlobal(row));
      WideAccess<Element>::store({row, {}, column, 1, Length}, run);
    }
  }
};

// The same, for a row that has every thread's every word.
template <class Element>
struct Whole : Aligned<Element> {
  static constexpr bool kIsWhole = true;
};

// For any type and stride.
struct Scattered {
  static constexpr int kLength = 1;
  static constexpr bool kIsNarrow = false;
  static constexpr bool kIsWhole = false;
  using Word = float;

  __host__ __device__ int size() const { return size_of(type); }

  template <Use>
  __device__ Word fetch(const void* row, int64_t stride, int64_t column) const {
    return load_float(row, type, column * stride);
  }
  __device__ static float widen(Word word, int /*i*/) { return word; }
  __device__ void store(void* row, int64_t stride, int64_t column, const Run<1>& run,
                        bool is_inside) const {
    if (is_inside) store_float(row, type, column * stride, run.x[0]);
  }

  FloatType type;
};

// Index `index` of the first axis, for elements of `size` bytes.
template <class Void, int Rank>
__host__ __device__ __forceinline__ Strided<Void, Rank - 1> slice(const Strided<Void, Rank>& tensor,
                                                                  int64_t index, int size) {
  using Byte = std::conditional_t<std::is_const_v<Void>, const char, char>;
  Strided<Void, Rank - 1> part{static_cast<Byte*>(tensor.data) + index * tensor.stride[0] * size};
  for (int axis = 1; axis < Rank; ++axis) part.stride[axis - 1] = tensor.stride[axis];
  return part;
}

template <class Void, int Rank>
__device__ __forceinline__ Strided<Void, Rank> from_column(Strided<Void, Rank> tensor,
                                                           int64_t column, int size) {
  tensor.data = slice(Strided<Void, 2>{tensor.data, {tensor.stride[Rank - 1]}}, column, size).data;
  return tensor;
}

// Calls use(element), with a value of the type that `type` names.
template <class Use>
void with_element(FloatType type, Use use) {
  if (type == FloatType::bf16) return use(Bf16{});
  if (type == FloatType::fp16) return use(Fp16{});
  use(float{});
}

// Calls use(access), with the fastest that reaches the rows of all these tensors. Null ones pass.
template <class Use, class... Tensors>
void with_access(FloatType type, int width, Use use, const Tensors&... tensors) {
  if (width * int64_t{size_of(type)} % 16 != 0 ||
      !((tensors.data == nullptr || has_aligned_rows(tensors, type)) && ...)) {
    return use(Scattered{type});
  }
  with_element(type, [&]<class Element>(Element) { use(Aligned<Element>{}); });
}

__host__ __device__ constexpr int64_t parts_of(int64_t total, int64_t each) {
  return (total + each - 1) / each;
}

struct Grid {
  int64_t blocks;
  int threads;
  size_t shared_bytes = 0;
  int cluster = 1;  // Adjacent blocks that run together. More than one needs Hopper.
  int shared_percent = cudaSharedmemCarveoutDefault;  // Of the most. The rest is L1.
};

inline constexpr int kLargestCluster = 8;
inline constexpr int kDriverSharedBytes = 1 << 10;  // In each block.

template <class... Parameters, class... Given>
void start(Queue& queue, void (*kernel)(Parameters...), const Grid& grid, const Given&... given) {
  if (!queue.require(grid.blocks >= 0 && grid.blocks <= INT_MAX, "the tensors are too large"))
    return;
  if (grid.blocks == 0) return;
  queue.run([&](cudaStream_t stream) {
    if (const cudaError_t error = allow_shared_bytes(kernel, grid.shared_bytes)) return error;
    cudaLaunchAttribute attributes[2];
    cudaLaunchConfig_t config{
        dim3(grid.blocks), dim3(grid.threads), grid.shared_bytes, stream, attributes, 0};
    if (grid.cluster > 1) {
      attributes[config.numAttrs].id = cudaLaunchAttributeClusterDimension;
      attributes[config.numAttrs++].val.clusterDim = {static_cast<unsigned>(grid.cluster), 1, 1};
    }
    if (grid.shared_percent != cudaSharedmemCarveoutDefault) {
      attributes[config.numAttrs].id = cudaLaunchAttributePreferredSharedMemoryCarveout;
      attributes[config.numAttrs++].val.sharedMemCarveout = grid.shared_percent;
    }
    return cudaLaunchKernelEx(&config, kernel, given...);
  });
}

// As many of the grid's blocks as the device runs at once. Each takes a share of the work in turn.
template <class Kernel>
Grid resident(Kernel kernel, Grid grid) {
  int each = 1;
  allow_shared_bytes(kernel, grid.shared_bytes);
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, kernel, grid.threads, grid.shared_bytes);
  grid.blocks = std::min<int64_t>(grid.blocks, std::max(each * multiprocessors(), 1));
  return grid;
}

// For a resident grid. Unasked, the driver sets aside more shared memory than its blocks take.
template <class Kernel>
Grid with_most_cache(Kernel kernel, Grid grid) {
  cudaFuncAttributes attributes{};
  if (cudaFuncGetAttributes(&attributes, kernel) != cudaSuccess) return grid;
  const int64_t bytes = parts_of(grid.blocks, multiprocessors()) *
                        (attributes.sharedSizeBytes + grid.shared_bytes + kDriverSharedBytes);
  grid.shared_percent =
      std::min<int64_t>(parts_of(100 * bytes, shared_bytes_of_multiprocessor()), 100);
  return grid;
}

}  // namespace assay::gpu::rowwise
