#include "assay/core/safetensors.h"

#include <algorithm>
#include <bit>
#include <nlohmann/json.hpp>

#include "assay/core/error.h"
#include "assay/core/files.h"
#include "assay/core/limits.h"
#include "assay/core/plugin.h"
#include "assay/core/settings.h"
#include "assay/core/stored_type.h"

namespace assay {
namespace {

static_assert(std::endian::native == std::endian::little);

struct Entry {
  std::string name;
  const StoredType* type;
  Shape shape;
  uint64_t begin;
  uint64_t end;
};

Entry parse_entry(const std::string& name, const nlohmann::json& json) try {
  const StoredType& type = stored_type(json.at("dtype").get<std::string>());
  const Settings fields{{"shape", value_from_json(json.at("shape"))},
                        {"data_offsets", value_from_json(json.at("data_offsets"))}};
  const Integers& offsets = fields.integers("data_offsets");
  if (offsets.size() != 2 || offsets[0] < 0 || offsets[1] < offsets[0]) {
    reject("impossible data_offsets {}", to_string(offsets));
  }
  Entry entry{name, &type, fields.integers("shape"), static_cast<uint64_t>(offsets[0]),
              static_cast<uint64_t>(offsets[1])};
  if (entry.shape.size() > ASSAY_MAX_RANK) {
    reject("it has {} axes, and the limit is {}", entry.shape.size(), ASSAY_MAX_RANK);
  }
  const uint64_t needed = element_count(entry.shape) * type.size;
  if (entry.end - entry.begin != needed) {
    reject("shape {} needs {} bytes, not {}", to_string(entry.shape), needed,
           entry.end - entry.begin);
  }
  return entry;
} catch (const std::exception& error) {
  reject("tensor {}: {}", name, error.what());
}

void read_bytes(std::istream& stream, void* to, uint64_t count) {
  if (!stream.read(static_cast<char*>(to), static_cast<std::streamsize>(count))) {
    reject("truncated: the file ends early");
  }
}

Tensor read_tensor(std::istream& stream, const Entry& entry) try {
  Tensor tensor(entry.type->dtype, entry.shape);
  if (entry.type->widen == nullptr) {
    read_bytes(stream, tensor.bytes().data(), tensor.bytes().size());
    return tensor;
  }
  std::vector<std::byte> stored(entry.end - entry.begin);
  read_bytes(stream, stored.data(), stored.size());
  entry.type->widen(stored, tensor);
  return tensor;
} catch (const InputError& error) {
  reject("tensor {}: {}", entry.name, error.what());
}

// What people hand over by mistake.
void reject_other_formats(std::string_view start) {
  if (start.starts_with("PK\3\4") || start.starts_with("PK\5\6")) {
    reject(
        "it is a zip archive. Only the Python package reads NumPy's, from a name that ends in "
        ".npz. Save PyTorch's tensors with safetensors");
  }
  if (start.starts_with("\x93NUMPY")) reject("it is one NumPy array: save all with numpy.savez");
  if (start == "version ") reject("it is a Git LFS pointer: fetch the file itself");
}

nlohmann::json read_header(std::istream& stream, uint64_t& remaining) {
  uint64_t length = 0;
  if (remaining < sizeof length) reject("truncated: {} bytes hold no header", remaining);
  read_bytes(stream, &length, sizeof length);
  remaining -= sizeof length;
  if (length > kLargestHeader) {
    reject_other_formats({reinterpret_cast<const char*>(&length), sizeof length});
    reject("not a safetensors file, or its header is over the limit of {} bytes", kLargestHeader);
  }
  if (length > remaining) reject("truncated: the header needs {} bytes of {}", length, remaining);
  std::string text(length, ' ');
  read_bytes(stream, text.data(), length);
  remaining -= length;
  return parse_json_object(text, "the header");
}

}  // namespace

TensorFile read_safetensors(std::istream& stream, uint64_t size) {
  const nlohmann::json header = read_header(stream, size);
  TensorFile file;
  std::vector<Entry> entries;
  for (const auto& [name, json] : header.items()) {
    if (name != "__metadata__") {
      entries.push_back(parse_entry(name, json));
      continue;
    }
    for (const auto& [key, value] : json.items()) {
      if (!value.is_string()) reject("the metadata's {} is not text", key);
      file.metadata[key] = value.get<std::string>();
    }
  }
  std::ranges::sort(entries, {}, [](const Entry& e) { return std::pair(e.begin, e.end); });
  uint64_t position = 0;
  double memory = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != position) reject("tensor {} overlaps another or follows a gap", entry.name);
    if (entry.end > size) {
      reject("truncated: tensor {} ends at byte {} of {}", entry.name, entry.end, size);
    }
    position = entry.end;
    memory += static_cast<double>(element_count(entry.shape) * size_of(entry.type->dtype));
  }
  require_memory("its tensors", memory, case_memory_limit());
  for (const Entry& entry : entries) file.tensors[entry.name] = read_tensor(stream, entry);
  return file;
}

TensorFile read_safetensors(const std::filesystem::path& path) {
  std::ifstream stream = open_file(path);
  std::error_code error;
  const uint64_t size = std::filesystem::file_size(path, error);
  if (error) reject("cannot read {}: {}", path.string(), error.message());
  try {
    return read_safetensors(stream, size);
  } catch (const InputError& cause) {
    reject("{}: {}", path.string(), cause.what());
  }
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
