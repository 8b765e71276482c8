#include "assay/properties/engine/execution.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "assay/core/error.h"
#include "assay/core/stopwatch.h"

namespace assay {
namespace {

Tensor intact(const std::string& name, const GuardedBuffer::Contents& contents) {
  const auto& [tensor, trespass] = contents;
  if (trespass) {
    throw KernelFault("guard", name, fmt::format("the kernel wrote {} of {}", *trespass, name));
  }
  return tensor;
}

}  // namespace

Results Execution::run(const Timer& timer) {
  Results results;
  if (target_.kernel.start_job) target_.kernel.start_job();
  try {
    for (const Call& call : job_.calls) {
      run_call(call, &call == &job_.calls.back() ? timer : Timer{});
      if (job_.repetition.times > 1) return sample_repeats(call);
      results.push_back(collect(call));
    }
  } catch (const DeviceError& error) {
    throw KernelFault("error", "", fmt::format("the device reported: {}", error.what()));
  }
  return results;
}

void Execution::run_call(const Call& call, const Timer& timer) {
  try {
    prepare(call);
  } catch (const DeviceError& error) {
    throw Inapplicable(fmt::format("the device cannot take the case: {}", error.what()));
  }
  const assay_kernel& kernel = target_.kernel.functions;
  if (brings_state(call)) invoke(kernel.load_state);
  if (timer) {
    options_.push_back({"timing", 1});
    arguments_.options = options_.data();
    arguments_.option_count = options_.size();
    timer([&] { invoke(kernel.run, false); });
    target_.device.synchronize();
  } else if (job_.as_graph) {
    target_.device.run_as_graph([&] { invoke(kernel.run, false); });
    target_.device.synchronize();
  } else {
    invoke(kernel.run);
  }
  invoke(kernel.read_state);
}

bool Execution::brings_state(const Call& call) const {
  return std::ranges::any_of(call.inputs,
                             [&](const auto& item) { return role_of(item.first) == Role::in_out; });
}

std::optional<size_t> Execution::repeated_axis(const std::string& name) const {
  const auto found = job_.repetition.axes.find(name);
  return found == job_.repetition.axes.end() ? std::nullopt : std::optional<size_t>(found->second);
}

GuardedBuffer& Execution::buffer_for(const std::string& name, DType dtype, Shape shape) {
  if (const auto axis = repeated_axis(name)) shape[*axis] *= job_.repetition.times;
  const auto found = buffers_.find(name);
  if (found != buffers_.end() && found->second.dtype() == dtype && found->second.shape() == shape) {
    return found->second;
  }
  buffers_.erase(name);
  const Layout layout =
      target_.operation().tensor(name)->strided ? job_.layout.of(name) : Layout::contiguous;
  return buffers_.try_emplace(name, target_.device, dtype, shape, layout, shift_).first->second;
}

void Execution::prepare(const Call& call) {
  const auto outputs = target_.operation().outputs(call);
  std::erase_if(buffers_, [&](const auto& item) {
    return !call.inputs.contains(item.first) && !outputs.contains(item.first) &&
           role_of(item.first) != Role::in_out;
  });
  for (const auto& [name, given] : call.inputs) {
    const Tensor& tensor = job_.repetition.input(call, name);
    GuardedBuffer& buffer = buffer_for(name, tensor.dtype(), tensor.shape());
    if (const auto axis = repeated_axis(name)) {
      buffer.write_repeated(tensor, *axis, job_.repetition.times);
    } else {
      buffer.write(tensor);
    }
  }
  // An operation may take its state in several forms, of which a call has one.
  const bool has_state = std::ranges::any_of(
      buffers_, [&](const auto& item) { return role_of(item.first) == Role::in_out; });
  for (const TensorSpec& spec : target_.operation().tensors) {
    if (spec.role != Role::in_out || has_state) continue;
    reject("the input {} is missing: only later calls may leave it out", spec.name);
  }
  for (const auto& [name, type] : outputs) buffer_for(name, type.dtype, type.shape).poison();

  tensors_.clear();
  for (const auto& [name, buffer] : buffers_) tensors_.push_back(buffer.view(name.c_str()));
  options_.clear();
  given_options_ = target_.declaration.requested.with(call.options);
  for (const auto& [name, value] : given_options_)
    options_.push_back({name.c_str(), target_.operation().option_number(given_options_, name)});
  if (job_.candidate != 0) options_.push_back({"candidate", static_cast<double>(job_.candidate)});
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

void Execution::prepare_workspace() {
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

void Execution::invoke(KernelFunction function, bool wait) {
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

Results Execution::sample_repeats(const Call& call) const {
  const int64_t times = job_.repetition.times;
  std::set<int64_t> repeats{0, times - 1};
  for (const auto& [name, buffer] : buffers_) {
    if (const auto axis = repeated_axis(name))
      repeats.insert(buffer.most_changed_repeat(*axis, times));
  }
  Results samples;
  for (const int64_t repeat : repeats) {
    samples.push_back(collect(call, repeat));
    samples.back()[Repetition::kIndex] = Tensor(DType::int64, {}, {static_cast<double>(repeat)});
  }
  return samples;
}

TensorMap Execution::collect(const Call& call, int64_t repeat) const {
  if (workspace_) intact("the workspace", {{}, workspace_->trespass_in_bands()});
  TensorMap results;
  for (const auto& [name, buffer] : buffers_) {
    const auto axis = repeated_axis(name);
    const Tensor tensor = intact(
        name, axis ? buffer.read_repeat(*axis, job_.repetition.times, repeat) : buffer.read());
    if (role_of(name) != Role::input) {
      const auto& returned_type = target_.kernel.returned_type;
      const auto type = returned_type ? returned_type(name) : std::nullopt;
      results[name] = type && *type != tensor.dtype() ? tensor.to(*type) : tensor;
    } else if (!same_bits(tensor, job_.repetition.input(call, name))) {
      throw KernelFault("guard", name, fmt::format("the kernel changed its input {}", name));
    }
  }
  return results;
}

}  // namespace assay
