#include "assay/gpu/cuda_device.h"

#include <dlfcn.h>

#include <array>

namespace assay::gpu {
namespace {

struct Driver {
  void* library = nullptr;
  void* context = nullptr;
  void* stream = nullptr;
  std::array<char, 256> model{};
};

Driver& driver() {
  static Driver instance;
  return instance;
}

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

const char* start() {
  Driver& state = driver();
  state.library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (state.library == nullptr) return "the NVIDIA driver (libcuda.so.1) is not installed";
  if (const char* error = call("cuInit", 0U)) return error;
  int device = 0;
  void* current = nullptr;
  call("cuCtxGetCurrent", &current);
  if (const char* error =
          current != nullptr ? call("cuCtxGetDevice", &device) : call("cuDeviceGet", &device, 0)) {
    return error;
  }
  if (const char* error = call("cuDevicePrimaryCtxRetain", &state.context, device)) return error;
  call("cuDeviceGetName", state.model.data(), static_cast<int>(state.model.size()), device);
  // Work that strays onto the default stream must not be ordered with ours by luck.
  constexpr unsigned kNonBlocking = 1;
  return call_in_context("cuStreamCreate", &state.stream, kNonBlocking);
}

const char* open(const char** model, void** stream) {
  static const char* const error = start();
  *model = driver().model.data();
  *stream = driver().stream;
  return error;
}

const char* synchronize() { return call_in_context("cuCtxSynchronize"); }

const char* upload(void* to, const void* from, size_t bytes) {
  // A copy from pageable memory returns before it has arrived.
  const char* error = call_in_context("cuMemcpyHtoD_v2", to, from, bytes);
  return error != nullptr ? error : synchronize();
}

const char* begin_graph() {
  // In this mode a call that allocates or waits is an error.
  constexpr int kGlobalCapture = 0;
  return call_in_context("cuStreamBeginCapture_v2", driver().stream, kGlobalCapture);
}

const char* end_graph() {
  void* graph = nullptr;
  void* executable = nullptr;
  if (const char* error = call("cuStreamEndCapture", driver().stream, &graph)) return error;
  const char* error = call("cuGraphInstantiateWithFlags", &executable, graph, 0ULL);
  if (error == nullptr) {
    error = call("cuGraphLaunch", executable, driver().stream);
    if (error == nullptr) error = synchronize();
    call("cuGraphExecDestroy", executable);
  }
  call("cuGraphDestroy", graph);
  return error;
}

}  // namespace

const assay_device& cuda_device() {
  static constexpr assay_device kDevice{
      .name = "cuda",
      .open = open,
      .allocate = [](size_t bytes,
                     void** memory) { return call_in_context("cuMemAlloc_v2", memory, bytes); },
      .release = [](void* memory, size_t) { return call_in_context("cuMemFree_v2", memory); },
      .upload = upload,
      .download = [](void* to, const void* from,
                     size_t bytes) { return call_in_context("cuMemcpyDtoH_v2", to, from, bytes); },
      .synchronize = synchronize,
      .begin_graph = begin_graph,
      .end_graph = end_graph};
  return kDevice;
}

}  // namespace assay::gpu
