#include "assay/gpu/cuda_device.h"

#include "assay/gpu/driver.h"

namespace assay::gpu {

Driver& driver() {
  static Driver instance;
  return instance;
}

namespace {

const char* start() {
  Driver& state = driver();
  state.library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (state.library == nullptr) return "the NVIDIA driver (libcuda.so.1) is not installed";
  if (const char* error = call("cuInit", 0U)) return error;
  int& device = state.device;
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
