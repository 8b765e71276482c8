#include "assay/reference/autodiff/tape_of.h"

namespace assay::autodiff {

std::unique_ptr<Tape> model_tape(PrecisionClass level, DType input_type, int model) {
  return std::make_unique<TapeOf<Moved>>(Arithmetic<Moved>({level}, input_type, model));
}

}  // namespace assay::autodiff
