#include "assay/reference/ncp/tape_of.h"

namespace assay::ncp {
namespace {

class Modelled {
 public:
  using Real = float;

  Modelled(PrecisionClass level, DType input_type, int model)
      : rounding_(level, input_type, model), order_(PrecisionClass::fp32, input_type, model) {}

  Array<float> operand(Array<float> x) const {
    rounding_.matrix_operand(x.values);
    return x;
  }
  void store(Array<float>& x) const { rounding_.carried_state(x.values); }
  std::optional<int64_t> first_term(int64_t terms) const { return order_.first_term(terms); }
  float exp(float x) const { return rounding_.exp(x); }
  // A softmax of one term is exactly 1 in any kernel.
  float log(float x) const { return x == 1 ? 0 : rounding_.log(x); }
  float rsqrt(float x) const { return rounding_.rsqrt(x); }

 private:
  Rounding rounding_;
  Rounding order_;  // A loss has no rounded operands to hide the order of its sum, in any class.
};

}  // namespace

std::unique_ptr<Tape> model_tape(PrecisionClass level, DType input_type, int model) {
  return std::make_unique<TapeOf<Modelled>>(Modelled(level, input_type, model));
}

}  // namespace assay::ncp
