#pragma once

#include <optional>
#include <vector>

#include "assay/reference/delta/prefill_problem.h"

namespace assay::delta {

inline constexpr int64_t kMostDecodeTokens = 16;

// How serving libraries differ, beyond the Conventions of delta.prefill.
struct PoolConventions {
  enum class SlotZero : uint8_t {
    ordinary,
    padding,  // slot_zero=padding: slots of 0 and below are padding.
    scratch,  // slot_zero=scratch: no sequence has it, and padding may write to it.
  };

  SlotZero slot_zero = SlotZero::ordinary;
  bool any_padded_output = false;  // padded_output=any: it need not be 0, or be written.

  // Takes its own out of `settings`, and leaves the rest.
  static PoolConventions take(Settings& settings);
};

// One call of delta.decode, checked. It shares the tensors' elements.
struct DecodeProblem {
  static constexpr int64_t kNoSlot = -1;

  // A state that the call stores: that of one sequence, after so many of its tokens.
  struct Store {
    int64_t sequence;
    int64_t tokens;
    int64_t slot;
  };

  // Throws InputError, naming the tensor and the cause.
  DecodeProblem(const TensorMap& inputs, const Settings& options,
                Settings convention_settings = {});

  bool is_padding(int64_t sequence) const { return slots[sequence] == kNoSlot; }

  PoolConventions conventions;
  // With no initial state. If the gates come raw, its beta is b and its g is a.
  PrefillProblem tokens;
  Tensor pool;
  std::optional<Tensor> a_log, dt_bias;  // Present if the gates come raw.
  double largest_beta = 1;               // β = largest_beta · σ(b)
  Integers slots;                        // kNoSlot for padding, under any convention.
  std::vector<bool> fresh;
  std::vector<Store> stores;
};

}  // namespace assay::delta
