#include "assay/fuzz/suite.h"

#include "assay/fuzz/delta/prefill_suite.h"

namespace assay::fuzz {

const std::vector<Suite>& suites() {
  static const std::vector<Suite> all{prefill_suite()};
  return all;
}

}  // namespace assay::fuzz
