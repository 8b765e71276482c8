// The CUDA driver, loaded when it is first needed. A build without the CUDA Toolkit can so still
// judge and time other people's GPU kernels.
#pragma once

#include <dlfcn.h>

#include <array>

namespace assay::gpu {

struct Driver {
  void* library = nullptr;
  void* context = nullptr;
  void* stream = nullptr;
  int device = 0;
  std::array<char, 256> model{};
};

Driver& driver();

// Calls the driver's function of this name. Returns null, or the text of the error.
// The arguments must have the sizes that cuda.h gives them.
template <class... Arguments>
const char* call(const char* name, Arguments... arguments) {
  const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(driver().library, name));
  if (function == nullptr) return "the NVIDIA driver is too old";
  const int status = function(arguments...);
  if (status == 0) return nullptr;
  const auto describe =
      reinterpret_cast<int (*)(int, const char**)>(dlsym(driver().library, "cuGetErrorString"));
  const char* text = nullptr;
  return describe(status, &text) == 0 ? text : "unknown CUDA error";
}

// The same in our context, whichever thread this is.
template <class... Arguments>
const char* call_in_context(const char* name, Arguments... arguments) {
  const char* error = call("cuCtxSetCurrent", driver().context);
  return error != nullptr ? error : call(name, arguments...);
}

}  // namespace assay::gpu
