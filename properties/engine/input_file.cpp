#include "assay/properties/engine/input_file.h"

#include <strings.h>

namespace assay {
namespace {

ArchiveReader archive_reader = nullptr;

}  // namespace

void read_archives_with(ArchiveReader reader) { archive_reader = reader; }

bool is_archive(const std::filesystem::path& path) {
  return archive_reader != nullptr && strcasecmp(path.extension().c_str(), ".npz") == 0;
}

TensorFile read_input_file(const std::filesystem::path& path) {
  return is_archive(path) ? archive_reader(path) : read_safetensors(path);
}

std::map<std::string, std::string> read_input_metadata(const std::filesystem::path& path) {
  return is_archive(path) ? archive_reader(path).metadata : read_metadata(path);
}

}  // namespace assay
