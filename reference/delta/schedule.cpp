#include "assay/reference/delta/schedule.h"

#include <algorithm>
#include <array>

namespace assay::delta {
namespace {

constexpr int64_t kDeclaredRows = 0;

// Unlike models come first, because the judge stops once a kernel is well within its budgets.
// Columns: form, chunk rows, aligned to the end, factors on the other operand, blockwise inverse.
constexpr std::array<Schedule, kModels> kSchedules{{
    {Form::direct, kDeclaredRows, false, false, true, GateSum::values},
    {Form::wy, kDeclaredRows, false, true, false, GateSum::chunk_values},
    {Form::recurrent, 1, false, false, false, GateSum::keys},
    {Form::wy, 16, false, false, false, GateSum::values},
    {Form::direct, 32, false, true, false, GateSum::keys},
    {Form::wy, kDeclaredRows, false, false, true, GateSum::keys},
    {Form::direct, kDeclaredRows, true, true, false, GateSum::chunk_values},
    {Form::wy, 32, true, true, true, GateSum::values},
    {Form::recurrent, 1, false, false, false, GateSum::values},
    {Form::direct, 16, true, true, true, GateSum::values},
    {Form::wy, kDeclaredRows, true, false, false, GateSum::values},
    {Form::direct, 16, false, true, false, GateSum::chunk_values},
    {Form::wy, 32, false, false, true, GateSum::keys},
    {Form::direct, 32, true, false, true, GateSum::values},
    {Form::wy, 16, true, true, false, GateSum::keys},
    {Form::direct, kDeclaredRows, false, true, true, GateSum::keys},
}};

}  // namespace

std::vector<RowRange> Schedule::chunks_of(int64_t rows) const {
  const int64_t remainder = rows % chunk_rows;
  std::vector<RowRange> chunks;
  int64_t end = align_to_end && remainder > 0 ? remainder : chunk_rows;
  for (int64_t begin = 0; begin < rows; begin = end, end += chunk_rows) {
    chunks.push_back({begin, std::min(end, rows)});
  }
  return chunks;
}

Schedule model_schedule(const Precision& precision, int model, int64_t rows) {
  Schedule schedule = kSchedules.at(model);
  if (schedule.chunk_rows == kDeclaredRows) schedule.chunk_rows = precision.chunk_rows;
  // Chunks of one row round the whole state at every update. That is slow, and matters only where
  // the other models have too few roundings to be typical.
  constexpr int64_t kShort = 256;
  if (schedule.form == Form::recurrent && precision.level != PrecisionClass::fp32 &&
      rows <= kShort) {
    schedule.form = model < kModels / 2 ? Form::direct : Form::wy;
  }
  return schedule;
}

}  // namespace assay::delta
