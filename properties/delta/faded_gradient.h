// For tests only.
#pragma once

#include "assay/properties/arbitrary_case.h"
#include "assay/properties/engine/tester.h"

namespace assay::delta {

// A backward pass fails here if it goes over the state twice, and rounds otherwise the second time.
inline Verdict on_faded_gradient(const Target& target) {
  const Settings knobs{{"lengths", Integers{0, 0, 145}},
                       {"packed", true},
                       {"key_dim", int64_t{16}},
                       {"value_dim", int64_t{16}},
                       {"key_heads", int64_t{1}},
                       {"group", int64_t{1}},
                       {"updates", int64_t{2}},
                       {"gate", false},
                       {"l2norm", false},
                       {"scale", std::string("default")},
                       {"dtype", std::string("fp16")},
                       {"beta_type", std::string("fp32")},
                       {"d_final_state", true},
                       {"initial_state", true}};
  LocalRunner runner(target);
  return Tester(target, runner)
      .test(case_of(target.declaration, "late-upstream", knobs, 0, 4477460555556100));
}

}  // namespace assay::delta
