#include "assay/core/safetensors.h"

#include <algorithm>
#include <bit>
#include <nlohmann/json.hpp>

#include "assay/core/error.h"
#include "assay/core/files.h"
#include "assay/core/stored_type.h"
#include "assay/core/tensor_reader.h"

namespace assay {
namespace {

// read(stream, size), with the file's name in any error.
template <class Read>
auto from_file(const std::filesystem::path& path, Read read) {
  std::ifstream stream = open_file(path);
  const uint64_t size = size_of_file(path);
  try {
    return read(stream, size);
  } catch (const InputError& cause) {
    reject("{}: {}", path.string(), cause.what());
  }
}

}  // namespace

static_assert(std::endian::native == std::endian::little);

TensorFile read_safetensors(std::istream& stream, uint64_t size) {
  TensorReader reader(stream, size);
  return {reader.read(reader.entries()), reader.metadata()};
}

TensorFile read_safetensors(const std::filesystem::path& path) {
  return from_file(
      path, [](std::istream& stream, uint64_t size) { return read_safetensors(stream, size); });
}

std::map<std::string, std::string> read_metadata(const std::filesystem::path& path) {
  return from_file(path, [](std::istream& stream, uint64_t size) {
    return TensorReader(stream, size).metadata();
  });
}

void write_safetensors(std::ostream& stream, const TensorFile& file) {
  // Widest first, so that a reader that maps the file finds every tensor aligned.
  std::vector<std::pair<std::string, Tensor>> ordered(file.tensors.begin(), file.tensors.end());
  std::ranges::stable_sort(ordered, std::greater{},
                           [](const auto& item) { return size_of(item.second.dtype()); });
  nlohmann::json header = nlohmann::json::object();
  if (!file.metadata.empty()) header["__metadata__"] = file.metadata;
  uint64_t position = 0;
  for (const auto& [name, tensor] : ordered) {
    header[name] = {{"dtype", stored_type(tensor.dtype()).name},
                    {"shape", tensor.shape()},
                    {"data_offsets", {position, position + tensor.bytes().size()}}};
    position += tensor.bytes().size();
  }
  std::string text = header.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const uint64_t length = text.size();
  stream.write(reinterpret_cast<const char*>(&length), sizeof length) << text;
  for (const auto& [name, tensor] : ordered) {
    stream.write(reinterpret_cast<const char*>(tensor.bytes().data()), std::ssize(tensor.bytes()));
  }
}

void write_safetensors(const std::filesystem::path& path, const TensorFile& file) {
  write_file(path, [&](std::ostream& stream) { write_safetensors(stream, file); });
}

}  // namespace assay
