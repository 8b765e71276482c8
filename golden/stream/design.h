#pragma once

#include <functional>

#include "assay/core/random.h"
#include "assay/golden/vector.h"

namespace assay::golden {

struct Range {
  double low;
  double high;
};

// The checker's families are free to change, and published vectors are not. So these have a small
// generator of their own.
struct Design {
  const char* name;
  const char* fault;
  const char* reason;
  Integers lengths{20};
  DType dtype = DType::bf16;
  int64_t key_dim = 16;
  int64_t value_dim = 16;
  int64_t key_heads = 1;
  int64_t value_heads = 1;
  int64_t updates = 1;
  Range gate{-0.01, 0};
  Range beta{0.1, 1};
  Range length{1, 1};     // Of q and k.
  double key_spread = 1;  // 0: one key. 1: unrelated keys.
  Settings options{};
  bool packed = false;  // Even if there is one sequence.
  std::function<void(TensorMap&)> edit{};
};

// `complete` turns the inputs of delta.prefill into those of `op`. The design's edit comes after
// it.
Vector vector_of(const char* op, const Design& design,
                 const std::function<void(Random, TensorMap&)>& complete = {});

Tensor normal(Random random, DType dtype, const Shape& shape);
// Fills the indices [begin, end) of the first axis.
void fill(Tensor& tensor, int64_t begin, int64_t end, double value);

}  // namespace assay::golden
