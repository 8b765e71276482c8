// Everything that is done with one case: run it, judge it, and try the properties on it.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "assay/properties/engine/judge.h"
#include "assay/properties/engine/runner.h"

namespace assay {

enum class Outcome : uint8_t { passed, failed, inconclusive, declined };

struct Scope {
  bool all_properties = false;
  std::string property{};  // Or just this one, if the name is a property's.
  // Also find the strictest class that the result meets, from this one on.
  std::optional<PrecisionClass> strictest_from{};
};

struct Verdict {
  // As far as the case could show, the kernel is right.
  bool holds() const { return outcome == Outcome::passed || partly_conclusive; }

  Outcome outcome = Outcome::passed;
  Finding finding{};               // If it failed.
  std::string reason{};            // If it was declined.
  bool offered = true;             // False if it was declined without asking the kernel.
  bool applies = true;             // False if it was Inapplicable.
  bool partly_conclusive = false;  // If it is inconclusive: some head of some output is not.
  Settings traits{};               // What the case shows: its type and sizes.
  Settings options{};              // Its options, and whether it has each optional tensor.
  double budgets = 0;
  double relative_error = 0;
  std::optional<PrecisionClass> strictest{};
  std::map<std::string, bool> properties{};  // Whether each that applied held.
};

// Fills in the verdict's traits and options.
void describe(const Operation& operation, const Call& call, Verdict& verdict);
// What `attempt` returns, or the verdict that its Declined or KernelFault stands for.
Verdict verdict_of(const std::function<Verdict()>& attempt);

class Tester {
 public:
  Tester(const Target& target, Runner& runner) : target_(target), runner_(runner) {}

  const Target& target() const { return target_; }
  Runner& runner() const { return runner_; }

  // A case outside the target's domain is declined.
  Verdict test(const Case& test_case, const Scope& scope = {}) const;
  // Throws Declined, also for calls outside the domain, or KernelFault.
  Results run(const Job& job) const;
  // The case as the kernel is to get it.
  Job job_for(const Case& test_case) const;

 private:
  const Target& target_;
  Runner& runner_;
};

}  // namespace assay
