#include <dlfcn.h>

#include <memory>

#include "assay/cli/commands.h"
#include "assay/cli/power_module.h"
#include "assay/core/error.h"
#include "assay/core/plugin_library.h"

namespace assay::cli {
namespace {

Status run_power(const PowerArguments& arguments) {
  void* module = dlopen(bundled_plugin("power_module").c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = module != nullptr ? dlsym(module, "assay_run_power") : nullptr;
  if (entry == nullptr) {
    reject("cannot load the planted faults, which the CMake target assay_power_module builds: {}",
           dlerror());
  }
  return reinterpret_cast<decltype(&assay_run_power)>(entry)(arguments);
}

}  // namespace

void add_power_command(const Parser& program) {
  const auto arguments = std::make_shared<PowerArguments>();
  const Parser command =
      program.command("power", "Count the planted faults that assay and other test rules catch",
                      [=](const Host&) { return run_power(*arguments); });
  command.text("--op", arguments->op, "Only this operation");
  command.list("--fault", arguments->faults, "NAME", "Only this fault");
  command.list("--rule", arguments->rules, "NAME", "Of the other projects' rules, only this one");
  command.flag("--no-rules", arguments->no_rules, "None of the other projects' rules");
  command.flag("--shrink", arguments->shrink, "Shrink each catch, and give the median size");
  command.count("--false-alarms", arguments->false_alarms,
                "Instead, judge each operation's correct kernels on so many cases");
  command.count("--seed", arguments->seed, "Which cases are drawn");
  command.examples(R"(  assay power --fault tiled-heads --rule fla
  assay power --op delta.decode --false-alarms 1000)");
}

}  // namespace assay::cli
