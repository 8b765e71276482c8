// An operation that a user describes by the axes of its tensors. docs/own-operation.md is its
// manual.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "assay/properties/engine/contract.h"

namespace assay {

struct UserTensor {
  Shape shape(const Settings& sizes) const;

  std::string name;
  Role role;
  std::optional<DType> dtype;  // Nothing: the case's input type.
  std::vector<std::string> axes;
};

// Every function throws InputError.
struct UserOperation {
  // From the arguments of assay.register as JSON, in which a mapping is a list of pairs.
  static UserOperation parse(const std::string& json);

  // The sizes that the inputs' shapes show. The call must have every input and option.
  Settings sizes_of(const Call& call) const;
  // bf16 or fp16 if all inputs of the case's input type have that type, and else fp32.
  DType input_type(const Call& call) const;
  // Requires that `source`, as in "the reference", gave the tensors of this role, in their shapes.
  void require_tensors(const TensorMap& given, Role role, const Settings& extents,
                       const std::string& source) const;
  // Rows lie along the first axis that is not independent, and columns along the last axis.
  std::vector<Block> blocks_of(const UserTensor& output, const Shape& shape) const;

  std::string name{};
  std::vector<UserTensor> tensors{};
  std::vector<Knob> sizes{};
  std::vector<Knob> options{};
  std::vector<Value> input_types{};
  std::vector<std::string> independent{};  // The sizes that count separate problems, as heads do.
  std::vector<std::string> families{};
};

}  // namespace assay
