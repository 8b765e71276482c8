#include "assay/golden/stored.h"

#include <sstream>
#include <string>

namespace assay::golden {

std::vector<Vector> stored_vectors() {
  std::vector<Vector> vectors;
  for (const StoredFile& file : stored_files()) {
    std::istringstream stream{std::string(file.bytes)};
    vectors.push_back(from_file(read_safetensors(stream, file.bytes.size())));
  }
  return vectors;
}

}  // namespace assay::golden
