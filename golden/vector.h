// A golden vector, and its file. docs/golden.md describes the format.
#pragma once

#include <array>
#include <filesystem>
#include <map>
#include <string>

#include "assay/core/safetensors.h"
#include "assay/properties/engine/case.h"
#include "assay/reference/precision.h"

namespace assay::golden {

inline constexpr std::array kClasses{PrecisionClass::fp32, PrecisionClass::split,
                                     PrecisionClass::tensor_core, PrecisionClass::narrow_state};

struct Vector {
  std::string op{};
  std::string name{};
  std::string fault{};   // The fault that it is for.
  std::string reason{};  // Why it shows that fault, or how its answer is derived.
  Calls calls{};
  Results by_hand{};   // Empty unless the answer is known without any reference.
  Results expected{};  // At 50 digits, rounded to fp64.
  // For each output, a budget for each row along its last axis. Infinite where anything will do.
  // An output that must be exact, or that the operation judges itself, has none.
  std::map<PrecisionClass, Results> budgets{};
};

bool has_budgets(const Vector& vector, size_t call, const std::string& output);

// What the stored budgets of a class allow a kernel to round.
Precision stored_precision(PrecisionClass level);

// "delta.prefill/tails.safetensors"
std::filesystem::path path_of(const Vector& vector);
TensorFile to_file(const Vector& vector);
// Throws InputError.
Vector from_file(const TensorFile& file);

}  // namespace assay::golden
