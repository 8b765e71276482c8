// cuBLAS, loaded when it is first needed. Nothing has to link to it, or to have its headers.
#pragma once

#include <dlfcn.h>

#include <initializer_list>

namespace assay::gpu {

// Calls a function of a library whose status 0 means success. False if it is not there.
template <class... Arguments>
bool succeeds(void* library, const char* name, Arguments... arguments) {
  void* const function = library != nullptr ? dlsym(library, name) : nullptr;
  return function != nullptr &&
         reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == 0;
}

namespace cublas {

// Null if it is not installed.
inline void* library() {
  static void* const loaded = [] {
    for (const char* name : {"libcublas.so.13", "libcublas.so.12", "libcublas.so"}) {
      if (void* found = dlopen(name, RTLD_NOW | RTLD_LOCAL)) return found;
    }
    return static_cast<void*>(nullptr);
  }();
  return loaded;
}

// The values of its enumerations.
inline constexpr int kPlain = 0;
inline constexpr int kTransposed = 1;
inline constexpr int kFp32 = 0;
inline constexpr int kFp16 = 2;
inline constexpr int kBf16 = 14;
inline constexpr int kComputeFp32 = 68;
inline constexpr int kComputeTf32 = 77;
inline constexpr int kAnyAlgorithm = -1;
inline constexpr int kScalarsOnHost = 0;
inline constexpr int kScalarsOnDevice = 1;
inline constexpr int kNoNarrowSums = 16;

}  // namespace cublas
}  // namespace assay::gpu
