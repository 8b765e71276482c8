// assay_write_golden FOLDER makes the golden vectors again, and writes those that have changed.
#include <fmt/core.h>

#include "assay/golden/make.h"

int main(int argc, char** argv) try {
  using namespace assay;
  if (argc != 2) {
    fmt::print(stderr, "usage: assay_write_golden FOLDER\n");
    return 2;
  }
  for (const golden::Vector& vector : golden::make_vectors()) {
    const auto path = argv[1] / golden::path_of(vector);
    if (exists(path) && !difference(golden::from_file(read_safetensors(path)), vector)) continue;
    write_safetensors(path, to_file(vector));
    fmt::print("wrote {}\n", path.string());
  }
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "assay_write_golden: {}\n", error.what());
  return 1;
}
