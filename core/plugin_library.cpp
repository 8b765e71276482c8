#include "assay/core/plugin_library.h"

#include <dlfcn.h>
#include <link.h>

#include "assay/core/error.h"
#include "assay/core/files.h"

namespace assay {

const assay_plugin& load_plugin(const std::filesystem::path& path) {
  open_file(path);
  void* library = dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) reject("cannot load {}", dlerror());
  auto* entry =
      reinterpret_cast<decltype(&assay_plugin_entry)>(dlsym(library, "assay_plugin_entry"));
  if (entry == nullptr) reject("{} does not define assay_plugin_entry", path.string());
  const assay_plugin* plugin = entry();
  if (plugin == nullptr) reject("{}: assay_plugin_entry returned NULL", path.string());
  if (plugin->version != ASSAY_PLUGIN_VERSION) {
    reject("{} has plugin version {}; this assay reads version {}", path.string(), plugin->version,
           ASSAY_PLUGIN_VERSION);
  }
  for (size_t i = 0; i < plugin->kernel_count; ++i) {
    const assay_kernel& kernel = plugin->kernels[i];
    if (kernel.name == nullptr || kernel.declaration == nullptr || kernel.run == nullptr) {
      reject("{}: kernel {} lacks its name, declaration or run function", path.string(), i);
    }
  }
  return *plugin;
}

std::filesystem::path bundled_plugin(const std::string& name) {
  Dl_info symbol{};
  link_map* owner = nullptr;
  dladdr1(reinterpret_cast<void*>(&bundled_plugin), &symbol, reinterpret_cast<void**>(&owner),
          RTLD_DL_LINKMAP);
  const bool in_library = owner != nullptr && owner->l_name[0] != '\0';
  const auto self = std::filesystem::canonical(in_library ? owner->l_name : "/proc/self/exe");
  return self.parent_path() / fmt::format("libassay_{}.so", name);
}

Device open_device(const std::string& name) {
  if (name == "cpu") return Device::cpu();
  if (name != "cuda") reject("unknown device '{}': use cpu or cuda", name);
  try {
    return Device(*load_plugin(bundled_plugin("gpu")).device);
  } catch (const DeviceError& error) {
    reject("no CUDA device: {}", error.what());
  }
}

const Instruments& gpu_instruments() {
  void* library = dlopen(bundled_plugin("gpu").c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, "assay_instruments") : nullptr;
  if (entry == nullptr) reject("cannot load {}", dlerror());
  return *reinterpret_cast<decltype(&assay_instruments)>(entry)();
}

std::optional<std::string> why_no_gpu() {
  try {
    open_device("cuda");
    return std::nullopt;
  } catch (const InputError& error) {
    return error.what();
  }
}

}  // namespace assay
