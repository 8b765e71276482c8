// Training and adaptation, in fp64.
#pragma once

#include "assay/reference/ncp/model.h"
#include "assay/reference/ncp/optimizers.h"

namespace assay::ncp {

enum class Adaptation : uint8_t {
  full,
  lora,  // The adapters alone.
  vq,    // The codebooks and the prediction heads.
};

bool is_trained(Group group, Adaptation adaptation);
// The same function, with adapters that start at zero. Throws InputError.
Model with_lora(const Model& model, int64_t rank, uint64_t seed);

// Muon moves the blocks' matrices, and AdamW the rest. Vectors and scalars do not decay.
class Trainer {
 public:
  struct Options {
    Schedule schedule{};
    Adaptation adaptation = Adaptation::full;
    Muon muon{};
    AdamW adamw{};
  };

  Trainer(Model model, const Options& options);

  // One update from these micro-batches. Returns the losses before it, by name.
  std::map<std::string, double> step(const std::vector<Batch>& batches);
  const Model& model() const { return model_; }

 private:
  Model model_;
  Options options_;
  int64_t steps_ = 0;
  TensorMap means_;  // Muon's momentum too.
  TensorMap squares_;
};

}  // namespace assay::ncp
