// The operations of NCP. Their derivatives follow from those of the tape's primitives.
//
// A codebook is [S·N, d/S], one segment's codewords after another. Shapes are not checked here.
#pragma once

#include "assay/reference/autodiff/algebra.h"
#include "assay/reference/ncp/documents.h"

namespace assay::ncp {

inline constexpr double kEpsilon = 1e-6;

// --- The concept path

Var pool(const Var& hidden, const Documents& documents, int64_t span);
// [M·S] indices, each within its segment's codewords.
Integers assign(const Var& concepts, const Var& codebook);
// `logits` is [M, S·N].
Var mixture(const Var& logits, const Var& codebook, int64_t segments, bool raw);
Var shift(const Var& predicted, const Documents& documents, int64_t span);

// --- Losses

// Kept apart, because a batch's loss is the sum of totals over the sum of divisors.
struct Loss {
  Var mean() const;  // 0 if there are no terms.

  Var total{};
  int64_t divisor = 0;
};
Loss operator+(const Loss& a, const Loss& b);

// What a squared distance is divided by, beside the number of concepts.
enum class Normalization : uint8_t {
  equation,   // 1
  algorithm,  // S
  element,    // d
};
const std::vector<std::string>& normalization_names();
int64_t divisor_of(Normalization normalization, int64_t segments, int64_t width);

struct TokenLosses {
  Var each;       // [T, 1], with 0 for a row that has no label.
  int64_t count;  // Of those that have one.
};
// Row p is scored against labels[p + ahead] of the same document. `smoothing` is the share of the
// target that is spread evenly over the vocabulary.
TokenLosses token_losses(const Var& logits, const Integers& labels, const Documents& documents,
                         int64_t ahead, double smoothing = 0);
Loss cross_entropy(const Var& logits, const Integers& labels, const Documents& documents,
                   int64_t ahead);
// Row m of `predicted` against row m + 1 of `targets`. `documents` counts concepts.
// The caller stops the gradient of the targets here, and of the concepts below.
Loss concept_loss(const Var& predicted, const Var& targets, const Documents& documents,
                  int64_t segments, Normalization normalization);
// `commitment` adds that share of the loss again, with no gradient.
Loss vq_loss(const Var& concepts, const Var& codebook, const Integers& assignment,
             Normalization normalization, double commitment);

// --- Routing

// w = W₂·GELU(W₁x)
struct Router {
  Var w1;
  Var w2;
};

// `states` are X_0 to X_{l+1}.
Var irc(const Vars& states, const Router& router, const Var& bias, bool with_softmax);
// What a cross-module connection adds to `target`. The sources are normalised already.
Var crc_update(const Var& target, const Vars& sources, const Router& router, const Var& scale);
Var attn_res(const Vars& sources, const Var& query, double epsilon = kEpsilon);

// --- The block's parts

// Without the weight. Llama rounds this to the input type before it multiplies by that.
Var rms_normalized(const Var& x, double epsilon);
// Over groups of as many channels as `weight` has: all of them, or one head's.
Var rms_norm(const Var& x, const Var& weight, double epsilon = kEpsilon);
Var layer_norm(const Var& x, const Var& weight, const Var& bias, double epsilon = kEpsilon);
// RoPE by given tables, each with a row for each token and a column for each pair of channels.
// `x` has a row for each token and head.
Var rotate_by(const Var& x, const Var& cosines, const Var& sines, int64_t heads);
Var swiglu(const Var& gate, const Var& up);
// The keys that rows at these positions see, when `cached` keys come before their own.
// A window of 0 is unlimited.
Ranges causal_ranges(const Integers& positions, int64_t window, int64_t cached = 0);

}  // namespace assay::ncp
