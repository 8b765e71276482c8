#include <fmt/core.h>

#include "assay/cli/commands.h"
#include "assay/properties/catalogue.h"

namespace assay::cli {
namespace {

template <class Item>
void print_items(const char* heading, const std::vector<Item>& items) {
  fmt::print("  {}\n", heading);
  for (const Item& item : items) fmt::print("    {:<18} {}\n", item.name, item.summary);
}

Status list(const Host& /*host*/) {
  std::map<const Operation*, std::string> kernels;
  for (const char* device : {"cpu", "cuda"}) {
    for (const Kernel& kernel : built_in_kernels(device)) {
      const Declaration declared = parse_declaration({kernel.functions.declaration}, operations());
      kernels[declared.operation] += fmt::format("    {:<30} {}, class {}\n", kernel.address,
                                                 device, name_of(declared.precision.level));
    }
  }
  for (const Operation* operation : operations()) {
    fmt::print("{}: {}\n", operation->name, operation->summary);
    print_items("families", operation->families);
    print_items("properties", operation->properties);
    print_items("presets", operation->presets);
    print_items("workloads", operation->workloads);
    fmt::print("  built-in kernels\n{}", kernels[operation]);
  }
  return Status::passed;
}

}  // namespace

void add_list_command(const Parser& program) {
  program.command("list", "Show the operations, families, presets and built-in kernels", list);
}

}  // namespace assay::cli
