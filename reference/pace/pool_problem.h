#pragma once

#include <optional>

#include "assay/reference/delta/prefill_problem.h"
#include "assay/reference/pace/storage.h"

namespace assay::pace {

enum class Phase : uint8_t { prefill, decode };

// One call of pace.prefill or pace.decode, checked. It shares the tensors' elements.
struct PoolProblem {
  static constexpr int64_t kNoSlot = -1;

  // Throws InputError, naming the tensor and the cause.
  PoolProblem(Phase of_phase, const TensorMap& inputs, const Settings& options,
              const Settings& conventions = {});

  // Throws InputError if the call left it out, as only a case's later calls may.
  const Pool& given_pool() const;
  // Whether a sequence starts from what its slot holds, and not from zero.
  bool reads_slot(int64_t sequence) const { return slots[sequence] != kNoSlot && !fresh[sequence]; }

  Phase phase;
  delta::PrefillProblem tokens;  // With no initial state.
  PoolFormat format;
  std::optional<Pool> pool;
  Integers slots;
  std::vector<bool> fresh;
  int64_t interval = 256;  // A prefill rounds the state after so many tokens.
};

// The tensors of a pool, in either layout.
const std::vector<std::string>& pool_tensor_names();

}  // namespace assay::pace
