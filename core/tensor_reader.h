// Reads a safetensors file a few tensors at a time, so that it need not fit in memory.
#pragma once

#include <filesystem>
#include <iosfwd>
#include <map>
#include <string>
#include <vector>

#include "assay/core/stored_type.h"
#include "assay/core/tensor.h"

namespace assay {

// Everything here throws InputError.
class TensorReader {
 public:
  struct Entry {
    std::string name;
    const StoredType* type;
    Shape shape;
    uint64_t begin;
    uint64_t end;
  };

  // Checks the whole header against the file's size. The stream must outlive the reader.
  TensorReader(std::istream& stream, uint64_t size);

  const std::map<std::string, std::string>& metadata() const { return metadata_; }
  // In the order of the file, which can be read with no seeking.
  const std::vector<Entry>& entries() const { return entries_; }
  TensorMap read(const std::vector<Entry>& wanted);

 private:
  std::istream& stream_;
  uint64_t position_ = 0;  // From the end of the header.
  std::map<std::string, std::string> metadata_;
  std::vector<Entry> entries_;
};

uint64_t size_of_file(const std::filesystem::path& path);

}  // namespace assay
