// What the kernels' argument structs are made of.
#pragma once

#include <cstdint>

namespace assay::gpu {

enum class FloatType : uint8_t { bf16, fp16, fp32 };
enum class IndexType : uint8_t { int32, int64 };

// A tensor in device memory. Its extents are in the argument struct that holds it.
template <class Element, int Rank>
struct Strided {
  Element* data = nullptr;
  // In elements. A plain array, because device code cannot call std::array's members.
  int64_t stride[Rank] = {};  // NOLINT(modernize-avoid-c-arrays)
};

}  // namespace assay::gpu
