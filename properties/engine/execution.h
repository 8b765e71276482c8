#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "assay/properties/engine/guarded_buffer.h"
#include "assay/properties/engine/runner.h"

namespace assay {

// One job on a device, with its buffers. The target and the job must outlive it.
class Execution {
 public:
  // `shift` is that of its buffers.
  Execution(const Target& target, const Job& job, int64_t shift = 0)
      : target_(target), job_(job), shift_(shift) {}
  Execution(const Execution&) = delete;
  Execution& operator=(const Execution&) = delete;
  ~Execution() = default;

  // Gets a function that enqueues a call, and must call it once.
  using Timer = std::function<void(const std::function<void()>& enqueue)>;

  // Throws Declined or KernelFault. It may run again once the job has other values, which then get
  // the same buffers. With a timer, the last call goes through it and has the option `timing`: a
  // kernel that copies its outputs for the checker's sake may then leave that to read_state.
  Results run(const Timer& timer = {});

  double kernel_seconds() const { return kernel_seconds_; }
  size_t workspace_bytes() const { return arguments_.workspace_bytes; }

 private:
  using KernelFunction = assay_status (*)(void*, const assay_call*);

  void run_call(const Call& call, const Timer& timer);
  Role role_of(const std::string& name) const { return target_.operation().tensor(name)->role; }
  bool brings_state(const Call& call) const;
  GuardedBuffer& buffer_for(const std::string& name, DType dtype, Shape shape);
  std::optional<size_t> repeated_axis(const std::string& name) const;
  void prepare(const Call& call);
  void prepare_workspace();
  void invoke(KernelFunction function, bool wait = true);
  TensorMap collect(const Call& call, int64_t repeat = 0) const;
  Results sample_repeats(const Call& call) const;

  const Target& target_;
  const Job& job_;
  int64_t shift_;
  double kernel_seconds_ = 0;
  std::map<std::string, GuardedBuffer> buffers_;
  std::optional<GuardedBuffer> workspace_;
  std::vector<assay_tensor> tensors_;
  Settings given_options_;  // They hold the names that `options_` points to.
  std::vector<assay_option> options_;
  std::array<char, 2048> message_{};
  assay_call arguments_{};
};

}  // namespace assay
