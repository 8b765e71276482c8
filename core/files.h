#pragma once

#include <filesystem>
#include <fstream>
#include <functional>
#include <string>
#include <string_view>

namespace assay {

// Throws InputError, with the path and the cause, unless this is a readable file.
std::ifstream open_file(const std::filesystem::path& path);
std::string read_text(const std::filesystem::path& path);

// The file appears whole or not at all. Missing folders are made.
void write_file(const std::filesystem::path& path, const std::function<void(std::ostream&)>& write);
void write_text(const std::filesystem::path& path, std::string_view text);

// Throws what write_file would, so that a long run does not end in a path that cannot be written.
void require_writable(const std::filesystem::path& path);

}  // namespace assay
