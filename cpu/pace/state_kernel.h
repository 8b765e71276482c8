#pragma once

#include <functional>

#include "assay/core/strided_view.h"
#include "assay/cpu/pace/packer.h"

namespace assay::pace::cpu {

// One call of pace.quantize or pace.dequantize, in the layout that its tensors show.
class StateKernel : public Packer {
 public:
  explicit StateKernel(const assay_call& call);

  void run_quantize() const;
  void run_dequantize() const;

  // Where an entry of `state` or `dequantized` lies, in elements.
  virtual int64_t offset_of(const StridedView& states, int64_t sequence, int64_t head, int64_t row,
                            int64_t column) const {
    return states.offset(sequence, head, row, column);
  }
  // Where in one head's plain `scales` a group has its scale.
  virtual int64_t plain_group(int64_t group) const;
  virtual void write_values(int64_t sequence, int64_t head, const Floats& values) const;

 private:
  void for_each_state(const std::function<void(int64_t sequence, int64_t head)>& work) const;
  // Calls visit(its place in Quantized::codes, its offset in `codes`, whether it is an fp16
  // number).
  template <class Visit>
  void for_each_code(int64_t sequence, int64_t head, Visit visit) const;
  Quantized read_plain(int64_t sequence, int64_t head) const;
  void write_plain(int64_t sequence, int64_t head, const Quantized& state) const;

  StridedView state_, dequantized_, codes_, scales_, zero_points_;
  const assay_tensor* packed_;
};

}  // namespace assay::pace::cpu
