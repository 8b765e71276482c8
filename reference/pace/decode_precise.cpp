#include <boost/multiprecision/cpp_bin_float.hpp>

#include "assay/reference/pace/decode_head.h"

namespace assay::pace {

HeadOutcome decode_head_precise(const PoolProblem& problem, int64_t sequence, int64_t head) {
  return decode_head(problem, sequence, head, Form<boost::multiprecision::cpp_bin_float_50>{});
}

}  // namespace assay::pace
