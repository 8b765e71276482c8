#pragma once

#include <string>
#include <vector>

#include "assay/fuzz/delta/emulation.h"

namespace assay::fuzz {

struct PlantedFault {
  Fault fault;
  const char* kind;
  const char* name;
  const char* summary;
  // What a kernel must have before it can have this fault, if anything. See TestRule::features.
  const char* needs = "";
};

struct EmulatedOperation {
  const char* op;
  const char* prefix;  // Of its kernels' names.
  decltype(assay_kernel::run) run;
  PrecisionClass precision;  // That such kernels usually have.
  std::vector<PlantedFault> faults;
};

const EmulatedOperation& emulated_prefill();
const EmulatedOperation& emulated_backward();
const EmulatedOperation& emulated_decode();

// A kernel with its name, its declaration and what it keeps between calls.
class EmulatedKernel {
 public:
  EmulatedKernel(const EmulatedOperation& operation, const std::string& name,
                 const Emulation& emulation);
  EmulatedKernel(const EmulatedKernel&) = delete;
  EmulatedKernel& operator=(const EmulatedKernel&) = delete;
  ~EmulatedKernel() = default;

  // Valid while this is.
  const assay_kernel& functions() const { return functions_; }

 private:
  std::string name_;
  std::string declaration_;
  Emulation emulation_;
  assay_kernel functions_{};
};

}  // namespace assay::fuzz
