// pace.quantize and pace.dequantize, over whole tensors.
#pragma once

#include "assay/reference/pace/storage.h"
#include "assay/reference/precision.h"

namespace assay::pace {

// One call of either, checked. It shares the tensors' elements.
struct StateProblem {
  // These throw InputError, naming the tensor and the cause.
  static StateProblem to_quantize(const TensorMap& inputs, const Settings& options,
                                  const Settings& conventions = {});
  static StateProblem to_dequantize(const TensorMap& inputs, const Settings& options,
                                    const Settings& conventions = {});

  int64_t sequences() const { return element_count(leading) / format.heads; }
  int64_t states() const { return element_count(leading); }
  Shape state_shape() const;
  // Of the quantized states, in the call's layout.
  TensorTypes stored_types() const;
  StateStore store(const TensorMap& of_tensors) const { return {format, of_tensors, "packed"}; }
  // Whether the result is defined to the bit.
  bool has_no_sums() const {
    return !format.quantizer.rotate && format.quantizer.grid != Grid::dsq;
  }

  StateFormat format;
  Shape leading;  // The axes before K × V. The last, if any, counts heads.
  bool packed;
  TensorMap tensors;  // "state", or those of stored_types().
};

// The stored tensors, and in the plain layout "dequantized" too.
TensorMap quantize(const StateProblem& problem);
// "dequantized": in fp32 where that is exact, and otherwise in double.
TensorMap dequantize(const StateProblem& problem);
// What a correct kernel of this precision could return.
TensorMap dequantize_model(const StateProblem& problem, const Precision& precision, int model);

// One state with every line rotated that the format rotates. With `rounding`, as in a model.
std::vector<double> rotated(std::vector<double> state, const StateFormat& format, int64_t head,
                            const Rounding* rounding = nullptr);
// What one state's codes stand for, likewise.
std::vector<double> values_of(const QuantizedState& state, const StateFormat& format, int64_t head,
                              const Rounding* rounding = nullptr);

}  // namespace assay::pace
