// Checks that work on anyone's NCP model, through plain functions. They need no weights.
//
// Where two runs have the same shapes, they must give the same bits. Elsewhere a model may add in
// another order, and its rounding is unknown, so the leading half of the digits must agree.
// A function that returns the wrong shape, or other bits on a rerun, is an InputError.
#pragma once

#include <functional>
#include <optional>

#include "assay/reference/ncp/model.h"

namespace assay::ncp {

struct CheckResult {
  bool passed = false;
  std::string summary{};
  std::optional<int64_t> position{};  // The first that is wrong.
};

// What a check must know about the model.
struct Subject {
  // Throws InputError.
  void validate() const;
  Integers tokens(int64_t count) const;
  int64_t usual_length() const { return length > 0 ? length : 4 * span + 2; }

  int64_t vocabulary = 0;
  int64_t span = 4;
  int64_t length = 0;  // 0: four concepts and a tail.
  uint64_t seed = 0;
  std::optional<DType> computes_in{};  // If narrower than the type of its results.
};

// These give a row for each token, such as its logits.
using Forward = std::function<Tensor(const Integers& tokens)>;
using PackedForward = std::function<Tensor(const Integers& tokens, const Integers& cu_seqlens)>;

// No row changes with a later token. MTP's rows may see one more: that is `lookahead`.
CheckResult check_causality(const Forward& forward, const Subject& subject, int64_t lookahead = 0);
// `disturbed` is the same model with other codebooks or concept weights. The two must first differ
// at position k − 1.
CheckResult check_concept_timing(const Forward& forward, const Forward& disturbed,
                                 const Subject& subject);
CheckResult check_isolation(const PackedForward& forward, const Subject& subject);
// `start` makes a decoder with an empty cache. Only the last row of each of its results is read.
CheckResult check_decoding(const Forward& forward, const std::function<Forward()>& start,
                           const Subject& subject);

// The losses or gradients of one training step over these micro-batches, by name.
using Accumulate = std::function<TensorMap(const std::vector<Batch>&)>;
CheckResult check_accumulation(const Accumulate& step, const Subject& subject);

// The gradients of the loss "ntp", "ncp" or "vq" alone. One that is left out is zero.
using Differentiate = std::function<TensorMap(const Integers& tokens, const std::string& loss)>;
// From the start of a weight's name to "embedding", "encoder", "concept", "codebook" or "decoder".
// The longest that fits counts. Empty: the reference's names.
using Parts = std::map<std::string, std::string>;
CheckResult check_gradient_flow(const Differentiate& gradients, const Subject& subject,
                                Parts parts = {});

}  // namespace assay::ncp
