#include <filesystem>

#include "assay/cli/command_line.h"

int main(int argc, char** argv) {
  std::error_code ignored;
  const std::string program = std::filesystem::read_symlink("/proc/self/exe", ignored);
  return assay::cli::run({argv + 1, argv + argc}, {.launcher = {program}});
}
