// A check as a GoogleTest assertion. Its message is the report. The test links GoogleTest itself.
//
//   EXPECT_TRUE(assay::plugin_passes("libmine.so"));
//   EXPECT_TRUE(assay::kernel_passes(R"({"op": "delta.prefill"})", [](const assay_call& call) {
//     return launch(call);
//   }));
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "assay/properties/checker.h"
#include "assay/report/text.h"

namespace assay {

// A check that judged nothing is no pass.
inline testing::AssertionResult all_pass(const std::vector<Report>& reports, bool strict = false) {
  testing::AssertionResult result(overall_status(reports, strict) == Status::passed);
  for (const Report& report : reports) result << "\n" << to_text(report, {.strict = strict});
  return result;
}

inline testing::AssertionResult kernel_passes(const std::string& declaration,
                                              const KernelFunction& function,
                                              const CheckSettings& settings = {}) {
  return all_pass({check_function(declaration, function, settings)}, settings.strict);
}

inline testing::AssertionResult plugin_passes(const std::string& address,
                                              const std::string& overrides = "{}",
                                              const CheckSettings& settings = {}) {
  return all_pass(check_plugin(address, overrides, settings), settings.strict);
}

}  // namespace assay
