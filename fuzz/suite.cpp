#include "assay/fuzz/suite.h"

#include "assay/fuzz/delta/suites.h"
#include "assay/fuzz/ncp/suites.h"
#include "assay/fuzz/pace/suites.h"

namespace assay::fuzz {

const std::vector<Suite>& suites() {
  static const std::vector<Suite> all = [] {
    std::vector<Suite> listed{prefill_suite(),       backward_suite(),        decode_suite(),
                              pace_quantize_suite(), pace_dequantize_suite(), pace_prefill_suite(),
                              pace_decode_suite()};
    for (const Suite& suite : ncp_suites()) listed.push_back(suite);
    return listed;
  }();
  return all;
}

}  // namespace assay::fuzz
