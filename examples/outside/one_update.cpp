// The reference on its own: one update writes β·k·vᵀ to an empty state.
#include <assay/reference/delta/prefill.h>

int main() {
  const auto tensor = [](const assay::Shape& shape, double value) {
    return assay::Tensor(assay::DType::fp64, shape, {value});
  };
  const assay::TensorMap inputs{{"q", tensor({1, 1, 1}, 1)},
                                {"k", tensor({1, 1, 1}, 1)},
                                {"v", tensor({1, 1, 1}, 3)},
                                {"beta", tensor({1, 1}, 0.5)}};
  const assay::TensorMap outputs = assay::delta::prefill({inputs, {}});
  return outputs.at("final_state").get(0) == 1.5 ? 0 : 1;
}
