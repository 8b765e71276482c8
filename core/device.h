#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>

#include "assay/core/plugin.h"

namespace assay {

class DeviceError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

using DeviceMemory = std::shared_ptr<std::byte>;

// Where a kernel's tensors live. Every method throws DeviceError when the device reports one.
class Device {
 public:
  explicit Device(const assay_device& functions);

  // The host. Its pages cost nothing until touched, so a huge stride is cheap there.
  static Device cpu();

  const assay_device& functions() const { return *functions_; }
  std::string name() const { return functions_->name; }
  const std::string& model() const { return model_; }
  void* stream() const { return stream_; }
  bool is_host() const { return name() == "cpu"; }
  bool has_graphs() const { return functions_->begin_graph != nullptr; }

  // Aligned to 256 bytes at least.
  DeviceMemory allocate(size_t bytes) const;
  void upload(std::byte* to, std::span<const std::byte> from) const;
  void download(std::span<std::byte> to, const std::byte* from) const;
  void synchronize() const;
  // An illegal access spoils it for good, even if the kernel's framework caught the error.
  bool is_usable() const { return functions_->synchronize() == nullptr; }
  // Records what `enqueue` puts on the stream, then runs the recording.
  void run_as_graph(const std::function<void()>& enqueue) const;

 private:
  const assay_device* functions_;
  std::string model_;
  void* stream_ = nullptr;
};

}  // namespace assay
