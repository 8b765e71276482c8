#include "assay/fuzz/suite.h"

#include "assay/fuzz/delta/suites.h"
#include "assay/fuzz/pace/suites.h"

namespace assay::fuzz {

const std::vector<Suite>& suites() {
  static const std::vector<Suite> all{
      prefill_suite(),         backward_suite(),     decode_suite(),     pace_quantize_suite(),
      pace_dequantize_suite(), pace_prefill_suite(), pace_decode_suite()};
  return all;
}

}  // namespace assay::fuzz
