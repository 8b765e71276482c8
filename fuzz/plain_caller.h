#pragma once

#include <map>
#include <string>
#include <vector>

#include "assay/properties/engine/target.h"

namespace assay::fuzz {

// Calls a CPU kernel as an ordinary test does: on contiguous tensors, with no guards. Outputs start
// as NaN, and a tensor keeps its address from call to call, as with a caching allocator.
class PlainCaller {
 public:
  PlainCaller(const Operation& operation, Kernel kernel)
      : operation_(operation), kernel_(std::move(kernel)) {}

  // The outputs. Empty if the kernel reports an error.
  TensorMap run(const Call& call);

 private:
  assay_tensor place(const std::string& name, const Tensor& tensor);

  const Operation& operation_;
  Kernel kernel_;
  std::map<std::string, std::vector<std::byte>> memory_;
};

}  // namespace assay::fuzz
