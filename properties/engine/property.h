#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "assay/properties/engine/case.h"
#include "assay/reference/precision.h"

namespace assay {

struct PropertyOutcome {
  static PropertyOutcome not_applicable() { return {.applies = false}; }

  bool applies = true;
  std::optional<std::string> fault{};
  std::string where{};
};

struct Operation;

// A case on which the kernel has passed the verdict, and the means to ask the kernel more.
class Trial {
 public:
  Trial() = default;
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  virtual ~Trial() = default;

  virtual const Operation& operation() const = 0;
  // In the kernel's conventions.
  virtual const Calls& calls() const = 0;
  virtual const Results& results() const = 0;
  virtual const Precision& precision() const = 0;

  // A call outside the kernel's domain ends the property, which then does not apply.
  virtual Results run(const Calls& calls) = 0;
  // The same for the case's own calls, recorded as a graph. Applies where that is promised.
  virtual Results run_as_graph() = 0;
  // Judges these as results of calls(). `circumstance` opens the sentence about a fault.
  virtual PropertyOutcome judge(const Results& results, std::string_view circumstance) = 0;
  // The case's calls with other values in the same shapes. Applies to generated cases.
  virtual Calls reseeded() = 0;
};

// Compares a kernel with itself or with a theorem.
struct Property {
  std::string name;
  std::string summary;
  std::function<PropertyOutcome(Trial&)> check;
  // A correct kernel may lack it, so it fails only where the declaration promises it.
  bool needs_promise = false;
};

// The first element of `a` that is another number than in `b`. NaN equals NaN, and −0 equals 0.
std::optional<int64_t> first_difference(const Tensor& a, const Tensor& b);
// The name of the first tensor that differs.
std::optional<std::string> first_different_tensor(const Results& a, const Results& b);

}  // namespace assay
