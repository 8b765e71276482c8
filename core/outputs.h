// Where a command's results will land.
#pragma once

#include <filesystem>
#include <vector>

namespace assay {

using Paths = std::vector<std::filesystem::path>;

// The file that a path names once its symbolic links are followed. It need not exist.
std::filesystem::path destination_of(const std::filesystem::path& path);

// To be called before any work. Throws InputError unless each output can be written, and is neither
// an input nor another output, under any name. The program and the libraries that it has loaded
// count as inputs. `folders` are those that the command may add files to. Empty paths are skipped.
void require_safe_outputs(const Paths& outputs, const Paths& inputs, const Paths& folders = {});

}  // namespace assay
