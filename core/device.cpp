#include "assay/core/device.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

namespace assay {
namespace {

void check(const char* error) {
  if (error != nullptr) throw DeviceError(error);
}

const char* copy_on_host(void* to, const void* from, size_t bytes) {
  std::memcpy(to, from, bytes);
  return nullptr;
}

constexpr assay_device kHost{.name = "cpu",
                             .open = [](const char** model, void**) -> const char* {
                               *model = "CPU";
                               return nullptr;
                             },
                             .allocate = [](size_t bytes, void** memory) -> const char* {
                               *memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
                               return *memory == MAP_FAILED ? "out of memory" : nullptr;
                             },
                             .release = [](void* memory, size_t bytes) -> const char* {
                               return munmap(memory, bytes) == 0 ? nullptr
                                                                 : "cannot release memory";
                             },
                             .upload = copy_on_host,
                             .download = copy_on_host,
                             .synchronize = []() -> const char* { return nullptr; },
                             .begin_graph = nullptr,
                             .end_graph = nullptr};

}  // namespace

Device::Device(const assay_device& functions) : functions_(&functions) {
  const char* model = "";
  check(functions.open(&model, &stream_));
  model_ = model;
}

Device Device::cpu() { return Device(kHost); }

DeviceMemory Device::allocate(size_t bytes) const {
  bytes = std::max<size_t>(bytes, 1);
  void* memory = nullptr;
  check(functions_->allocate(bytes, &memory));
  // Releasing fails only on a device that a kernel has broken, which has been reported by then.
  return {static_cast<std::byte*>(memory),
          [functions = functions_, bytes](std::byte* held) { functions->release(held, bytes); }};
}

void Device::upload(std::byte* to, std::span<const std::byte> from) const {
  if (!from.empty()) check(functions_->upload(to, from.data(), from.size()));
}

void Device::download(std::span<std::byte> to, const std::byte* from) const {
  if (!to.empty()) check(functions_->download(to.data(), from, to.size()));
}

void Device::synchronize() const { check(functions_->synchronize()); }

void Device::run_as_graph(const std::function<void()>& enqueue) const {
  check(functions_->begin_graph());
  try {
    enqueue();
  } catch (...) {
    functions_->end_graph();  // Or the stream would go on recording.
    throw;
  }
  check(functions_->end_graph());
}

}  // namespace assay
