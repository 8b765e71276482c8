#include "assay/reference/autodiff/tape_of.h"

namespace assay::autodiff {

std::unique_ptr<Tape> fp64_tape() { return std::make_unique<TapeOf<double>>(); }

}  // namespace assay::autodiff
