#include "assay/reference/autodiff/tape_of.h"
#include "assay/reference/differences.h"

namespace assay::autodiff {
namespace {

using PreciseTape = TapeOf<Precise>;

// Later runs get the stopped values of the first, in the same order.
class FreezingTape : public PreciseTape {
 public:
  Var stop_gradient(const Var& x) override {
    if (next_ == frozen_.size()) frozen_.push_back(PreciseTape::stop_gradient(x));
    return frozen_[next_++];
  }
  void rewind() { next_ = 0; }

 private:
  Vars frozen_;
  size_t next_ = 0;
};

}  // namespace

std::unique_ptr<Tape> precise_tape() { return std::make_unique<PreciseTape>(); }

Tensor certified_gradient(const Tensor& input, const std::function<Var(const Var&)>& loss) {
  FreezingTape tape;
  const Tensor moved = input.to(DType::fp64).clone();
  const auto evaluate = [&] {
    tape.rewind();
    return Precise(PreciseTape::of(loss(tape.input(moved, false)))[0]);
  };
  evaluate();
  return central_differences(moved, evaluate);
}

}  // namespace assay::autodiff
