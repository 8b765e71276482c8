// Makes a contract of a user's operation, its input generator and its reference.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "assay/properties/engine/user_operation.h"

namespace assay {

// What a user's reference rounds with when it serves as honest model number `index`.
struct UserModel {
  void round_operand(std::span<float> values) const;

  int index;
  PrecisionClass level;
  Rounding rounding;
};

// They are called on the thread that runs the check, and may throw InputError.
struct UserFunctions {
  // Inputs of any type, which the contract then rounds.
  std::function<TensorMap(const std::string& family, uint64_t seed, const Settings& sizes)>
      generate;
  // The truth if `model` is null.
  std::function<TensorMap(const Call& call, const UserModel* model)> solve;
};

std::unique_ptr<const Contract> make_user_contract(const UserOperation& operation,
                                                   UserFunctions functions);

}  // namespace assay
