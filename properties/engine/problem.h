// The length of every axis, from a case's knobs or from the tensors of a call.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "assay/properties/engine/operation.h"

namespace assay {

struct Problem {
  int64_t operator[](const std::string& symbol) const;
  Shape shape_of(const Dims& axes) const;
  double count(const Dims& axes) const;  // Of elements. It cannot overflow.
  // These two are 0 for a tensor that is not there.
  double elements(const TensorSpec& spec) const;
  double bytes(const TensorSpec& spec) const;

  Call call{};          // With every option that a kernel gets unasked.
  Settings settings{};  // Every option and named size, the type, and the optional tensors' flags.
  std::map<std::string, int64_t> sizes{};  // By symbol.
  Integers lengths{};                      // Of the sequences. One, without offsets.
  DType input_type = DType::fp32;
};

// These two throw InputError. The first has no tensors in its call but the offsets.
Problem sized(const Operation& operation, const Settings& knobs);
Problem parse(const Operation& operation, const Call& call);

// Nothing for a call with no offsets.
std::optional<Integers> packed_lengths(const Operation& operation, const Call& call);

}  // namespace assay
