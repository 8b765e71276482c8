#include "assay/core/tensor_reader.h"

#include <algorithm>
#include <istream>
#include <nlohmann/json.hpp>

#include "assay/core/error.h"
#include "assay/core/plugin.h"
#include "assay/core/settings.h"
#include "assay/core/size_limits.h"

namespace assay {
namespace {

using Entry = TensorReader::Entry;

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

TensorReader::TensorReader(std::istream& stream, uint64_t size) : stream_(stream) {
  const nlohmann::json header = read_header(stream, size);
  for (const auto& [name, json] : header.items()) {
    if (name != "__metadata__") {
      entries_.push_back(parse_entry(name, json));
      continue;
    }
    for (const auto& [key, value] : json.items()) {
      if (!value.is_string()) reject("the metadata's {} is not text", key);
      metadata_[key] = value.get<std::string>();
    }
  }
  std::ranges::sort(entries_, {}, [](const Entry& e) { return std::pair(e.begin, e.end); });
  uint64_t end = 0;
  for (const Entry& entry : entries_) {
    if (entry.begin != end) reject("tensor {} overlaps another or follows a gap", entry.name);
    if (entry.end > size) {
      reject("truncated: tensor {} ends at byte {} of {}", entry.name, entry.end, size);
    }
    end = entry.end;
  }
}

TensorMap TensorReader::read(const std::vector<Entry>& wanted) {
  double memory = 0;
  for (const Entry& entry : wanted)
    memory += static_cast<double>(element_count(entry.shape) * size_of(entry.type->dtype));
  require_memory("its tensors", memory, case_memory_limit());
  TensorMap tensors;
  for (const Entry& entry : wanted) {
    if (entry.begin != position_)
      stream_.seekg(static_cast<std::streamoff>(entry.begin - position_), std::ios::cur);
    position_ = entry.end;
    tensors[entry.name] = read_tensor(stream_, entry);
  }
  return tensors;
}

uint64_t size_of_file(const std::filesystem::path& path) {
  std::error_code error;
  const uint64_t size = std::filesystem::file_size(path, error);
  if (error) reject("cannot read {}: {}", path.string(), error.message());
  return size;
}

}  // namespace assay
