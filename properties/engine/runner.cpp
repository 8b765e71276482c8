#include "assay/properties/engine/runner.h"

#include <fmt/core.h>

#include <array>
#include <map>
#include <optional>

#include "assay/core/stopwatch.h"
#include "assay/properties/engine/guarded_buffer.h"

namespace assay {
namespace {

using KernelFunction = assay_status (*)(void*, const assay_call*);

// The buffers of one job.
class Execution {
 public:
  Execution(const Target& target, const Job& job, int64_t shift, double& kernel_seconds)
      : target_(target), job_(job), shift_(shift), kernel_seconds_(kernel_seconds) {}

  TensorMap run(const Call& call) {
    try {
      prepare(call);
    } catch (const DeviceError& error) {
      throw Declined(fmt::format("the device cannot take the case: {}", error.what()));
    }
    const assay_kernel& kernel = target_.kernel.functions;
    if (brings_state(call)) invoke(kernel.load_state);
    if (job_.as_graph) {
      target_.device.run_as_graph([&] { invoke(kernel.run, false); });
      target_.device.synchronize();
    } else {
      invoke(kernel.run);
    }
    invoke(kernel.read_state);
    return collect(call);
  }

 private:
  Role role_of(const std::string& name) const { return target_.contract().tensor(name)->role; }

  bool brings_state(const Call& call) const {
    return std::ranges::any_of(
        call.inputs, [&](const auto& item) { return role_of(item.first) == Role::in_out; });
  }

  GuardedBuffer& buffer_for(const std::string& name, DType dtype, const Shape& shape) {
    const auto found = buffers_.find(name);
    if (found != buffers_.end() && found->second.dtype() == dtype &&
        found->second.shape() == shape) {
      return found->second;
    }
    buffers_.erase(name);
    const Layout layout =
        target_.contract().tensor(name)->strided ? job_.layout.of(name) : Layout::contiguous;
    return buffers_.try_emplace(name, target_.device, dtype, shape, layout, shift_).first->second;
  }

  void prepare(const Call& call) {
    const auto outputs = target_.contract().outputs(call);
    std::erase_if(buffers_, [&](const auto& item) {
      return !call.inputs.contains(item.first) && !outputs.contains(item.first) &&
             role_of(item.first) != Role::in_out;
    });
    for (const auto& [name, tensor] : call.inputs) {
      buffer_for(name, tensor.dtype(), tensor.shape()).write(tensor);
    }
    for (const auto& [name, type] : outputs) buffer_for(name, type.dtype, type.shape).poison();

    tensors_.clear();
    for (const auto& [name, buffer] : buffers_) tensors_.push_back(buffer.view(name.c_str()));
    options_.clear();
    for (const auto& [name, value] : call.options) {
      options_.push_back({name.c_str(), call.options.number(name)});
    }
    arguments_ = {.tensors = tensors_.data(),
                  .tensor_count = tensors_.size(),
                  .options = options_.data(),
                  .option_count = options_.size(),
                  .stream = target_.device.stream(),
                  .workspace = nullptr,
                  .workspace_bytes = 0,
                  .message = message_.data(),
                  .message_capacity = message_.size() - 1};
    prepare_workspace();
  }

  void prepare_workspace() {
    const assay_kernel& kernel = target_.kernel.functions;
    workspace_.reset();
    if (kernel.workspace_bytes == nullptr) return;
    const size_t bytes = kernel.workspace_bytes(kernel.context, &arguments_);
    if (bytes == 0) return;
    workspace_.emplace(target_.device, DType::uint8, Shape{static_cast<int64_t>(bytes)},
                       Layout::contiguous);
    workspace_->poison();
    arguments_.workspace = workspace_->view("workspace").data;
    arguments_.workspace_bytes = bytes;
  }

  void invoke(KernelFunction function, bool wait = true) {
    if (function == nullptr) return;
    message_.front() = '\0';
    const Stopwatch watch;
    const assay_status status = function(target_.kernel.functions.context, &arguments_);
    if (status == ASSAY_OK && wait) target_.device.synchronize();
    kernel_seconds_ += watch.seconds();
    const std::string message = message_.front() != '\0' ? message_.data() : "no reason given";
    if (status == ASSAY_DECLINED) throw Declined(message);
    if (status != ASSAY_OK) throw KernelFault("error", "", "the kernel failed: " + message);
  }

  static Tensor read(const std::string& name, const GuardedBuffer& buffer) {
    const auto [tensor, trespass] = buffer.read();
    if (trespass) {
      throw KernelFault("guard", name, fmt::format("the kernel wrote {} of {}", *trespass, name));
    }
    return tensor;
  }

  TensorMap collect(const Call& call) const {
    if (workspace_) read("the workspace", *workspace_);
    TensorMap results;
    for (const auto& [name, buffer] : buffers_) {
      const Tensor tensor = read(name, buffer);
      if (role_of(name) != Role::input) {
        results[name] = tensor;
      } else if (!same_bits(tensor, call.inputs.at(name))) {
        throw KernelFault("guard", name, fmt::format("the kernel changed its input {}", name));
      }
    }
    return results;
  }

  const Target& target_;
  const Job& job_;
  int64_t shift_;
  double& kernel_seconds_;
  std::map<std::string, GuardedBuffer> buffers_;
  std::optional<GuardedBuffer> workspace_;
  std::vector<assay_tensor> tensors_;
  std::vector<assay_option> options_;
  std::array<char, 2048> message_{};
  assay_call arguments_{};
};

}  // namespace

Results LocalRunner::run(const Job& job) {
  // An allocator hands the same addresses out again. A kernel that caches by address would then
  // fail in a way that depends on earlier jobs, and that no saved case could reproduce.
  constexpr int64_t kShifts = 61;
  Execution execution(target_, job, jobs_++ % kShifts, kernel_seconds_);
  Results results;
  try {
    for (const Call& call : job.calls) results.push_back(execution.run(call));
  } catch (const DeviceError& error) {
    throw KernelFault("error", "", fmt::format("the device reported: {}", error.what()));
  }
  return results;
}

}  // namespace assay
