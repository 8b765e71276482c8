#include <csignal>
#include <filesystem>

#include "assay/cli/command_line.h"

int main(int argc, char** argv) {
  // As Python does. A reader that leaves early must not cost the run its files or its status.
  std::signal(SIGPIPE, SIG_IGN);
  std::error_code ignored;
  const std::string program = std::filesystem::read_symlink("/proc/self/exe", ignored);
  return assay::cli::run({argv + 1, argv + argc}, {.launcher = {program}});
}
