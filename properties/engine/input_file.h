// A user's file of tensors, in whichever container it comes.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "assay/core/safetensors.h"

namespace assay {

// Only NumPy reads its archives, so the Python package supplies this. It throws InputError.
using ArchiveReader = TensorFile (*)(const std::filesystem::path&);
void read_archives_with(ArchiveReader reader);

// True for a name that ends in .npz, if there is a reader.
bool is_archive(const std::filesystem::path& path);
TensorFile read_input_file(const std::filesystem::path& path);
std::map<std::string, std::string> read_input_metadata(const std::filesystem::path& path);

}  // namespace assay
