// What `assay power` needs to know about an operation. It knows none by name.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "assay/properties/engine/target.h"

namespace assay::fuzz {

// Each call makes a kernel with no history, which computes in this class.
using KernelMaker = std::function<Kernel(PrecisionClass)>;

struct FaultyKernel {
  std::string name;
  std::string kind;
  std::string summary;
  std::string needs;  // The feature that a kernel must have to have this fault. Empty: none.
  KernelMaker make;
  // Where checks are slow, the family that is made for this fault. Tests try it first.
  std::string family{};
};

struct RuleCase {
  Call call;
  std::function<bool(const std::string& tensor, const Tensor& result, const Tensor& truth)> accepts;
};

// How another project tests its kernel.
struct TestRule {
  std::string name;
  std::set<std::string> features;  // Of that kernel. A fault that needs another is left out.
  PrecisionClass precision;        // Of that kernel.
  std::function<std::vector<RuleCase>(uint64_t seed)> cases;
};

struct Suite {
  const Operation* operation;
  PrecisionClass precision;  // In which assay is to catch the faults.
  KernelMaker sound;         // The kernel that the faults are planted in, without any.
  std::vector<FaultyKernel> faults{};
  std::vector<std::function<Kernel()>> correct_kernels{};
  std::vector<TestRule> rules{};
  std::vector<std::string> size_traits;  // By which a shrunk case is measured.
  int64_t cases_in_tests = 200;          // Of its correct kernels.
};

const std::vector<Suite>& suites();

}  // namespace assay::fuzz
