// pace.decode and pace.prefill: the packed schedule, as a server runs it.
#pragma once

#include <functional>
#include <vector>

#include "assay/reference/pace/pool_problem.h"
#include "assay/reference/pace/step.h"
#include "assay/reference/precision.h"

namespace assay::pace {

// A finite log gate stops here, where fp32 has no decay left. Sums of gates then stay finite.
inline constexpr double kLowestGate = -128;

// In what arithmetic a call is worked out.
struct Solver {
  enum class Kind : uint8_t {
    reference,  // Double: what kernels are judged against.
    precise,    // 50 digits.
    model,      // What a correct kernel of the precision could do.
  };

  Kind kind = Kind::reference;
  Precision precision{};
  int model = 0;
};

// What a call makes of one head, with each stored thing as it was before it was rounded.
struct HeadOutcome {
  std::vector<double> o{};      // Tokens × V
  std::vector<double> key{};    // Of a decode step. The raw one, if keys are rounded first.
  std::vector<double> value{};  // Of a decode step.
  double gate = 0;
  std::vector<double> state{};  // Empty unless the call rounds it.
  Record record{};              // What the slot then holds.
};

// One for each value head. None for a sequence that is padding in a decode step.
std::vector<HeadOutcome> solve_sequence(const PoolProblem& problem, int64_t sequence,
                                        const Solver& solver);
// "o", and the tensors of the new pool. Only a model gives o in the kernel's type.
TensorMap solve(const PoolProblem& problem, const Solver& solver = {});

// Symmetrically with one scale, or to bf16.
RoundedVector round_vector(std::span<const float> x, int bits);
// The scale that gives a key's codes this length. Codes of 0 get the least scale.
float scale_for_length(std::span<const float> codes, double length);
// The length that a key has once it is rounded first.
double kept_length(std::span<const double> raw_key, bool l2norm);
// The K × V state that a record stands for.
std::vector<double> state_of(const Record& record, const PoolFormat& format, int64_t head);

}  // namespace assay::pace
