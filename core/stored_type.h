// The element types of safetensors files. Those that assay lacks are widened to one that holds
// every value exactly.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "assay/core/tensor.h"

namespace assay {

struct StoredType {
  std::string_view name;
  size_t size;  // In the file.
  DType dtype;  // In memory.
  // Null if the bytes are the same in both. Throws InputError for a value that does not fit.
  void (*widen)(std::span<const std::byte> stored, Tensor& tensor) = nullptr;
};

// Throws InputError for complex types, and those of less than a byte.
const StoredType& stored_type(std::string_view name);
const StoredType& stored_type(DType dtype);

}  // namespace assay
