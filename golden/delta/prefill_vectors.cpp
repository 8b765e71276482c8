#include <cmath>

#include "assay/golden/delta/vectors.h"
#include "assay/golden/stream/design.h"
#include "assay/reference/delta/prefill.h"

namespace assay::golden {
namespace {

std::function<void(TensorMap&)> resets_of(double gate) {
  return [gate](TensorMap& inputs) {
    for (const int64_t token : {9, 10, 40, 64}) inputs.at("g").set(token, gate);
  };
}

void poison_second_sequence(TensorMap& inputs) {
  const auto start = [&](int64_t i) {
    return static_cast<int64_t>(inputs.at("cu_seqlens").get(i));
  };
  for (const char* name : {"q", "k", "v", "beta", "g"})
    fill(inputs.at(name), start(1), start(2), NAN);
  fill(inputs.at("initial_state"), 1, 2, NAN);
}

std::vector<Design> shape_designs() {
  return {
      {.name = "state-layout",
       .fault = "the state is read or written as V × K",
       .reason = "K = V, so no shape is wrong, and the initial state is not symmetric"},
      {.name = "unequal-sizes",
       .fault = "K is used for V, in a stride or in the default scale",
       .reason = "K is 32 and V is 16",
       .dtype = DType::fp16,
       .key_dim = 32},
      {.name = "head-mapping",
       .fault = "value head h reads key head h % H",
       .reason = "six value heads share two distinct key heads",
       .lengths = {5},
       .key_heads = 2,
       .value_heads = 6},
      {.name = "tails",
       .fault = "a short last chunk reads padding, or is not stored",
       .reason = "lengths lie on both sides of every usual chunk size",
       .lengths = {1, 2, 3, 15, 17, 33, 63, 64, 65, 129},
       .gate = {-0.05, 0}},
      {.name = "empty",
       .fault = "an empty sequence hangs, or loses its state",
       .reason = "the first, two middle and the last sequences are empty",
       .lengths = {0, 9, 0, 0, 5, 0}},
      {.name = "nan-neighbour",
       .fault = "one sequence leaks into another, if only through a factor of 0",
       .reason = "the second of three sequences is all NaN, and starts unaligned",
       .lengths = {21, 7, 9},
       .edit = poison_second_sequence},
      {.name = "continuation",
       .fault = "a short call ignores the initial state, or counts it twice",
       .reason = "a packed batch of one sequence goes on from a state for 3 tokens",
       .lengths = {3},
       .packed = true},
      {.name = "updates",
       .fault = "a token's updates are reversed, added, read early or each gated",
       .reason = "3 updates a token, with beta up to 2, and a token that straddles row 64",
       .lengths = {25},
       .updates = 3,
       .gate = {-0.2, 0},
       .beta = {0.1, 2}},
      {.name = "heads-of-64",
       .fault = "a wrong carry between chunks, in a kernel for heads of 64",
       .reason = "decay near 0.94 over a whole chunk and a tail",
       .lengths = {67},
       .key_dim = 64,
       .value_dim = 64,
       .gate = {-0.08, -0.04}},
      {.name = "heads-of-128",
       .fault = "a wrong carry between chunks, in a kernel for heads of 128",
       .reason = "decay near 0.94 over a whole chunk and a tail",
       .lengths = {67},
       .key_dim = 128,
       .value_dim = 128,
       .gate = {-0.08, -0.04},
       .packed = true},
  };
}

std::vector<Design> gate_designs() {
  return {
      {.name = "chunk-carry",
       .fault = "the decay carried between chunks is read from the wrong row",
       .reason = "decay from 0.97 to 1 and small beta keep the state alive over three chunks",
       .lengths = {192},
       .dtype = DType::fp16,
       .gate = {-0.03, 0},
       .beta = {0.01, 0.1}},
      {.name = "no-decay",
       .fault = "a log gate is read as linear, or a guard drops terms at g = 0",
       .reason = "every gate is exactly 0",
       .lengths = {70},
       .gate = {0, 0}},
      {.name = "strong-decay",
       .fault = "exp(G_i) times exp(-G_j) gives 0 times infinity",
       .reason = "a chunk's gates sum to far below -89",
       .lengths = {70},
       .gate = {-20, 0}},
      {.name = "resets",
       .fault = "one large gate overflows, or swamps the small gates after it",
       .reason = "single gates of -300 lie among slow ones",
       .lengths = {70},
       .edit = resets_of(-300)},
      {.name = "infinite-gates",
       .fault = "gate sums are subtracted without a clamp",
       .reason = "single gates of minus infinity lie among slow ones",
       .lengths = {70},
       .edit = resets_of(-INFINITY)},
      {.name = "weak-writes",
       .fault = "the decay or the state passes through bf16",
       .reason = "2,048 small updates at decay 0.9999",
       .lengths = {2048},
       .dtype = DType::fp16,
       .key_dim = 4,
       .value_dim = 4,
       .gate = {-2e-4, 0},
       .beta = {0, 0x1p-9}},
  };
}

std::vector<Design> value_designs() {
  return {
      {.name = "options",
       .fault = "l2norm or the scale is accepted and ignored",
       .reason = "the scale is 0.37, and q and k are 0.5 to 8 long",
       .dtype = DType::fp32,
       .length = {0.5, 8},
       .options = {{"l2norm", true}, {"scale", 0.37}}},
      {.name = "norm-epsilon",
       .fault = "the norm's epsilon is added to the mean of squares, or to the norm",
       .reason = "q and k are from 1 down to 1e-6 long, and one row of each is 0",
       .lengths = {40},
       .length = {1e-6, 1},
       .options = {{"l2norm", true}},
       .edit =
           [](TensorMap& inputs) {
             fill(inputs.at("q"), 7, 8, 0);
             fill(inputs.at("k"), 11, 12, 0);
           }},
      {.name = "one-key",
       .fault = "the triangular inverse is a power series, which cancels",
       .reason = "one key is repeated, with beta near 1 and weak decay",
       .lengths = {70},
       .gate = {-2e-4, 0},
       .beta = {0.98, 1},
       .key_spread = 0},
      {.name = "near-parallel",
       .fault = "the triangular inverse is unstable, or beta is clamped to 1",
       .reason = "keys lie close to one direction, with beta near 2 and weak decay",
       .lengths = {70},
       .dtype = DType::fp16,
       .gate = {-2e-4, 0},
       .beta = {1.9, 1.98},
       .key_spread = 0.1},
      {.name = "zero-values",
       .fault = "a chunk with nothing to write is skipped, though it still erases and decays",
       .reason = "v is 0 from token 64 on",
       .lengths = {80},
       .edit = [](TensorMap& inputs) { fill(inputs.at("v"), 64, 80, 0); }},
  };
}

}  // namespace

std::vector<Vector> prefill_vectors() {
  std::vector<Vector> vectors;
  for (const auto& designs : {shape_designs(), gate_designs(), value_designs()}) {
    for (const Design& design : designs) vectors.push_back(vector_of("delta.prefill", design));
  }
  return vectors;
}

Results solve_prefill_precisely(const Calls& calls) {
  Results results;
  for (const Call& call : calls) {
    results.push_back(delta::prefill_precise({call.inputs, call.options}));
  }
  return results;
}

}  // namespace assay::golden
