#include "assay/core/outputs.h"

#include <link.h>

#include <algorithm>

#include "assay/core/error.h"
#include "assay/core/files.h"

namespace assay {
namespace {

namespace fs = std::filesystem;

Paths with_loaded_code(Paths paths) {
  paths.emplace_back("/proc/self/exe");
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* found) {
        static_cast<Paths*>(found)->emplace_back(library->dlpi_name);
        return 0;
      },
      &paths);
  return paths;
}

bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code absent;
  return fs::equivalent(a, b, absent);
}

bool is_or_holds(const fs::path& outer, const fs::path& inner) {
  return std::ranges::mismatch(outer, inner).in1 == outer.end();
}

}  // namespace

fs::path destination_of(const fs::path& path) {
  constexpr int kMostLinks = 40;
  fs::path destination = fs::absolute(path);
  for (int links = 0; links < kMostLinks; ++links) {
    // This leaves a link to a file that is not there yet. A fault in the path shows on writing.
    std::error_code error;
    if (const fs::path real = fs::weakly_canonical(destination, error); !error) destination = real;
    if (!fs::is_symlink(destination, error)) return destination;
    destination = destination.parent_path() / fs::read_symlink(destination);
  }
  reject("cannot write {}: its symbolic links form a loop", path.string());
}

void require_safe_outputs(const Paths& outputs, const Paths& inputs, const Paths& folders) {
  const Paths all_inputs = with_loaded_code(inputs);
  Paths destinations;
  for (const fs::path& output : outputs) {
    if (output.empty()) continue;
    const fs::path destination = destination_of(output);
    for (const fs::path& input : all_inputs) {
      if (!is_same_file(destination, input)) continue;
      reject("{} is an input{}: choose another file to write", output.string(),
             input == output ? "" : ", " + input.string());
    }
    for (const fs::path& other : destinations) {
      if (is_or_holds(destination, other) || is_or_holds(other, destination) ||
          is_same_file(destination, other)) {
        reject("{} is named for two outputs", std::min(destination, other).string());
      }
    }
    for (const fs::path& folder : folders) {
      if (!folder.empty() && is_or_holds(destination, destination_of(folder)))
        reject("{} is named for two outputs, a file and a folder", output.string());
    }
    destinations.push_back(destination);
  }
  // Last, since this makes the missing folders.
  for (const fs::path& output : outputs) {
    if (!output.empty()) require_writable(output);
  }
}

}  // namespace assay
