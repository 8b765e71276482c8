// Runs a kernel on guarded buffers.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include "assay/properties/engine/case.h"
#include "assay/properties/engine/layout.h"
#include "assay/properties/engine/target.h"

namespace assay {

// The kernel does not cover this call. That is no failure.
class Declined : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The kernel was not asked, so this does not count against it: the call lies outside its domain, or
// the reference refuses it.
class NotOffered : public Declined {
 public:
  using Declined::Declined;
};

// Nor does the case leave a gap in the check: the device has no room for it, say.
class Inapplicable : public NotOffered {
 public:
  using NotOffered::NotOffered;
};

// The kernel did wrong in a way that needs no reference to see.
class KernelFault : public std::runtime_error {
 public:
  KernelFault(std::string check, std::string tensor, const std::string& summary)
      : std::runtime_error(summary), check_(std::move(check)), tensor_(std::move(tensor)) {}

  const std::string& check() const { return check_; }  // "guard" or "error".
  const std::string& tensor() const { return tensor_; }

 private:
  std::string check_;
  std::string tensor_;
};

// Makes a job's one call larger, on the device alone. The job's results are then those of some
// repeats: the first, the last, and those that differ most from the first.
struct Repetition {
  static constexpr const char* kIndex = "#repeat";  // Among each one's results.

  const Tensor& input(const Call& call, const std::string& name) const {
    return (whole.contains(name) ? whole : call.inputs).at(name);
  }

  int64_t times = 1;
  std::map<std::string, int64_t> axes{};  // Of the tensors that are repeated.
  TensorMap whole{};                      // Inputs that take the place of the call's.
};

// Calls that run one after another. A tensor keeps its address while it keeps its shape.
struct Job {
  Calls calls;  // In the kernel's conventions.
  LayoutChoice layout{};
  bool as_graph = false;
  // Of a kernel that tunes itself, the configuration that it must use, from 1. 0: its own choice.
  int64_t candidate = 0;
  Repetition repetition{};
};

class Runner {
 public:
  Runner() = default;
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  virtual ~Runner() = default;

  // Throws Declined or KernelFault.
  virtual Results run(const Job& job) = 0;
  // The time spent in the kernel so far.
  virtual double kernel_seconds() const = 0;
  // Whether a kernel has left the device unusable, for later jobs and for a reference on it too.
  virtual bool has_lost_device() const { return false; }
};

// In this process.
class LocalRunner : public Runner {
 public:
  explicit LocalRunner(const Target& target) : target_(target) {}

  Results run(const Job& job) override;
  double kernel_seconds() const override { return kernel_seconds_; }
  bool has_lost_device() const override { return has_lost_device_; }

 private:
  const Target& target_;
  int64_t jobs_ = 0;
  double kernel_seconds_ = 0;
  bool has_lost_device_ = false;
};

}  // namespace assay
