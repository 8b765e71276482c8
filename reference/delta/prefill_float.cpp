// The honest models: the reference's templates in fp32, rounding where the precision class may.
#include <array>

#include "assay/reference/delta/chunked.h"

namespace assay::delta {
namespace {

constexpr int64_t kDeclaredRows = 0;

// Unlike models come first, because the judge stops once a kernel is well within its budgets.
// Columns: form, chunk rows, aligned to the end, factors on the other operand, blockwise inverse.
constexpr std::array<Schedule, kPrefillModels> kSchedules{{
    {Form::direct, kDeclaredRows, false, false, true},
    {Form::wy, kDeclaredRows, false, true, false},
    {Form::recurrent, 1, false, false, false},
    {Form::wy, 16, false, false, false},
    {Form::direct, 32, false, true, false},
    {Form::wy, kDeclaredRows, false, false, true},
    {Form::direct, kDeclaredRows, true, true, false},
    {Form::wy, 32, true, true, true},
    {Form::recurrent, 1, false, false, false},
    {Form::direct, 16, true, true, true},
    {Form::wy, kDeclaredRows, true, false, false},
    {Form::direct, 16, false, true, false},
    {Form::wy, 32, false, false, true},
    {Form::direct, 32, true, false, true},
    {Form::wy, 16, true, true, false},
    {Form::direct, kDeclaredRows, false, true, true},
}};

Schedule schedule_of(const Precision& precision, int model, int64_t rows) {
  Schedule schedule = kSchedules.at(model);
  if (schedule.chunk_rows == kDeclaredRows) schedule.chunk_rows = precision.chunk_rows;
  // Chunks of one row round the whole state at every update. That is slow, and matters only where
  // the other models have too few roundings to be typical.
  constexpr int64_t kShort = 256;
  if (schedule.form == Form::recurrent && precision.level != PrecisionClass::fp32 &&
      rows <= kShort) {
    schedule.form = model < kPrefillModels / 2 ? Form::direct : Form::wy;
  }
  return schedule;
}

}  // namespace

TensorMap prefill_model(const PrefillProblem& problem, const Precision& precision, int model) {
  const ModelArithmetic arithmetic{Rounding(precision.level, problem.v.dtype(), model)};
  // A kernel need not clamp the gates that real models have, and then its gate sums are coarser.
  const double lowest_gate = model % 2 == 0 ? kResetGate : 8 * kResetGate;
  return solve_heads(problem, problem.v.dtype(), DType::fp32, [&](int64_t index) {
    Head<float> head = read_head(problem, index, arithmetic, lowest_gate);
    if (precision.rounds_beta)
      arithmetic.rounding.to_input_type(ModelArithmetic::elements(head.beta));
    if (precision.rounds_normalised && problem.l2norm) {
      arithmetic.rounding.to_input_type(ModelArithmetic::elements(head.q));
      arithmetic.rounding.to_input_type(ModelArithmetic::elements(head.k));
    }
    return solve(head, schedule_of(precision, model, head.k.rows()), arithmetic);
  });
}

}  // namespace assay::delta
