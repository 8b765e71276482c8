#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "assay/core/settings.h"
#include "assay/core/tensor.h"

namespace assay {

// All that is needed to make a case again, bit for bit, on any machine.
struct Recipe {
  std::string op{};
  std::string family{};
  uint64_t seed = 0;
  Settings knobs{};  // Sizes, types, options and layout.
};

struct Call {
  TensorMap inputs{};  // An in-out tensor that is left out keeps what the call before left in it.
  Settings options{};
  Settings conventions{};  // How the tensors are to be read. Empty: as the operation defines them.
};

using Calls = std::vector<Call>;
// The output and in-out tensors after each call.
using Results = std::vector<TensorMap>;

struct Case {
  Recipe recipe{};
  Calls calls{};
  bool generated = true;  // False if the calls came from a file, or were cut since.
};

}  // namespace assay
