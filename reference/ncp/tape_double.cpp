#include "assay/reference/ncp/tape_of.h"

namespace assay::ncp {

std::unique_ptr<Tape> fp64_tape() { return std::make_unique<TapeOf<Unrounded<double>>>(); }

}  // namespace assay::ncp
