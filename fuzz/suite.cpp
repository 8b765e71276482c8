#include "assay/fuzz/suite.h"

#include "assay/fuzz/delta/suites.h"

namespace assay::fuzz {

const std::vector<Suite>& suites() {
  static const std::vector<Suite> all{prefill_suite(), backward_suite(), decode_suite()};
  return all;
}

}  // namespace assay::fuzz
