#pragma once

#include "assay/core/settings.h"

namespace assay {

// The recurrent layers of a model.
struct ModelShape {
  bool operator==(const ModelShape&) const = default;
  Settings sizes() const {
    return {{"layers", layers},
            {"key_heads", key_heads},
            {"value_heads", value_heads},
            {"key_dim", key_dim},
            {"value_dim", value_dim}};
  }

  int64_t layers = 0;
  int64_t key_heads = 0;
  int64_t value_heads = 0;
  int64_t key_dim = 0;
  int64_t value_dim = 0;
};

}  // namespace assay
