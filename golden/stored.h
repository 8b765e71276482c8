// The files in golden/vectors, which the build puts into the program.
#pragma once

#include <string_view>
#include <vector>

#include "assay/golden/vector.h"

namespace assay::golden {

struct StoredFile {
  std::string_view path;  // "delta.prefill/tails.safetensors"
  std::string_view bytes;
};

std::vector<StoredFile> stored_files();
std::vector<Vector> stored_vectors();

}  // namespace assay::golden
