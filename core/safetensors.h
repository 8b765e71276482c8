// The safetensors format: an 8-byte length, a JSON header, and the tensors' bytes.
#pragma once

#include <filesystem>
#include <iosfwd>
#include <map>
#include <string>

#include "assay/core/tensor.h"

namespace assay {

struct TensorFile {
  TensorMap tensors;
  std::map<std::string, std::string> metadata;
};

// The whole header is checked against the file's size before any tensor is allocated.
TensorFile read_safetensors(std::istream& stream, uint64_t size);
TensorFile read_safetensors(const std::filesystem::path& path);
// Reads no tensor.
std::map<std::string, std::string> read_metadata(const std::filesystem::path& path);

void write_safetensors(std::ostream& stream, const TensorFile& file);
void write_safetensors(const std::filesystem::path& path, const TensorFile& file);

}  // namespace assay
