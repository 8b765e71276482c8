// Every answer here is written out from the algebra of DeltaProduct (arXiv 2502.10297), where an
// update multiplies the state by F = I − βkkᵀ and adds βkvᵀ. None comes from a program.
#include <cmath>
#include <numbers>

#include "assay/golden/delta/vectors.h"

namespace assay::golden {
namespace {

using Numbers = std::vector<double>;
using Rows = std::vector<Numbers>;

constexpr double kRoot3 = std::numbers::sqrt3;

// One head of one sequence, with a scale of 1.
struct Derivation {
  const char* name;
  const char* fault;
  const char* reason;
  Rows initial_state{{1, 0}, {0, 1}};
  Rows q;
  Rows k;
  Numbers beta;
  Rows v{};     // Empty: zeros.
  Numbers g{};  // Likewise.
  Rows o;
  Rows final_state;
};

// `rows` with axes of extent 1 before and between.
Tensor tensor_of(const Rows& rows, DType dtype, bool is_state) {
  Numbers values;
  for (const Numbers& row : rows) values.insert(values.end(), row.begin(), row.end());
  const int64_t count = std::ssize(rows);
  const int64_t width = std::ssize(rows.front());
  return {dtype, is_state ? Shape{1, 1, count, width} : Shape{count, 1, width}, values};
}

Vector vector_of(const Derivation& d) {
  const Rows v = d.v.empty() ? Rows(d.k.size(), Numbers(d.o.front().size())) : d.v;
  const Numbers g = d.g.empty() ? Numbers(d.q.size()) : d.g;
  const Call call{.inputs = {{"q", tensor_of(d.q, DType::fp32, false)},
                             {"k", tensor_of(d.k, DType::fp32, false)},
                             {"v", tensor_of(v, DType::fp32, false)},
                             {"beta", Tensor(DType::fp32, {std::ssize(d.beta), 1}, d.beta)},
                             {"g", Tensor(DType::fp32, {std::ssize(g), 1}, g)},
                             {"initial_state", tensor_of(d.initial_state, DType::fp32, true)}},
                  .options = {{"scale", 1.0}}};
  return {.op = "delta.prefill",
          .name = d.name,
          .fault = d.fault,
          .reason = d.reason,
          .calls = {call},
          .by_hand = {{{"o", tensor_of(d.o, DType::fp64, false)},
                       {"final_state", tensor_of(d.final_state, DType::fp64, true)}}}};
}

std::vector<Derivation> single_updates() {
  return {
      {.name = "hand-gradient-step",
       .fault = "the old value is not erased, or beta scales only the write",
       .reason = "beta = 1 makes the key recall v; beta = 1/2 goes half of the way; the row "
                 "orthogonal to the key keeps its contents",
       .initial_state = {{1, 2}, {3, 4}},
       .q = {{1, 0}, {1, 0}},
       .k = {{1, 0}, {1, 0}},
       .beta = {1, 0.5},
       .v = {{5, 6}, {7, 10}},
       .o = {{5, 6}, {6, 8}},
       .final_state = {{6, 8}, {3, 4}}},
      {.name = "hand-parity",
       .fault = "beta is clamped to 1",
       .reason = "beta = 2 negates the key's row, so its sign is the parity of the bits 1 0 1 1",
       .q = {{1, 0}, {1, 0}, {1, 0}, {1, 0}},
       .k = {{1, 0}, {1, 0}, {1, 0}, {1, 0}},
       .beta = {2, 0, 2, 2},
       .o = {{-1, 0}, {-1, 0}, {1, 0}, {-1, 0}},
       .final_state = {{-1, 0}, {0, 1}}},
      {.name = "hand-reset",
       .fault = "the gate acts after the write, or a reset leaves some of the state",
       .reason = "g = -300 clears the state, and the token's own write then sets it",
       .initial_state = {{1, 2}, {3, 4}},
       .q = {{1, 1}},
       .k = {{0, 1}},
       .beta = {1},
       .v = {{5, 6}},
       .g = {-300},
       .o = {{5, 6}},
       .final_state = {{0, 0}, {5, 6}}},
  };
}

std::vector<Derivation> products() {
  return {
      {.name = "hand-two-updates",
       .fault = "the gate acts before each update, or the first write is not erased by the second",
       .reason = "the state becomes e^g F2 F1 S + F2 C1 + C2, where C = beta k v' and e^g = 1/2: "
                 "rows (2, 4), (6, 8) are halved, the first becomes (5, 6), and then they swap",
       .initial_state = {{2, 4}, {6, 8}},
       .q = {{1, 0}},
       .k = {{1, 0}, {1, -1}},
       .beta = {1, 1},
       .v = {{5, 6}, {1, 2}},
       .g = {-std::numbers::ln2},
       .o = {{4, 6}},
       .final_state = {{4, 6}, {4, 4}}},
      {.name = "hand-not-additive",
       .fault = "a token's updates are added, not multiplied",
       .reason = "two reflections in one key give I, while I - 4kk' has the eigenvalue -3",
       .q = {{1, 2}},
       .k = {{0.6, 0.8}, {0.6, 0.8}},
       .beta = {2, 2},
       .o = {{1, 2}},
       .final_state = {{1, 0}, {0, 1}}},
      {.name = "hand-equal-keys",
       .fault = "the second update does not see the first",
       .reason = "equal keys merge into one factor, with beta = 1/2 + 3/2 - 3/4",
       .q = {{1, 1}},
       .k = {{1, 0}, {1, 0}},
       .beta = {0.5, 1.5},
       .o = {{-0.25, 1}},
       .final_state = {{-0.25, 0}, {0, 1}}},
      {.name = "hand-eigenvalues",
       .fault = "a token's updates are reversed",
       .reason = "keys at 60 degrees with beta = 3/2 give the trace 2 - 3 + 9/16 and the "
                 "determinant 1/4, and so complex eigenvalues",
       .q = {{1, 0}},
       .k = {{1, 0}, {0.5, kRoot3 / 2}},
       .beta = {1.5, 1.5},
       .o = {{-5.0 / 16, -3 * kRoot3 / 8}},
       .final_state = {{-5.0 / 16, -3 * kRoot3 / 8}, {3 * kRoot3 / 16, -1.0 / 8}}},
  };
}

std::vector<Derivation> groups() {
  const Numbers first{1, 0};
  const Numbers second{0.5, kRoot3 / 2};
  return {
      {.name = "hand-rotation",
       .fault = "a token's updates are reversed, or the query reads after the first",
       .reason = "reflections in keys at 60 degrees rotate by 120, which counts modulo 3",
       .q = {first, first, first},
       .k = {first, second, first, second, first, second},
       .beta = {2, 2, 2, 2, 2, 2},
       .o = {{-0.5, -kRoot3 / 2}, {-0.5, kRoot3 / 2}, {1, 0}},
       .final_state = {{1, 0}, {0, 1}}},
      {.name = "hand-permutations",
       .fault = "tokens compose in the wrong order, or keys are normalised unasked",
       .reason = "the key e_a - e_b with beta = 1 swaps two rows, and two swaps give any element "
                 "of S3: the rows go from 0 1 2 to 1 2 0, to 0 2 1, and to 2 0 1",
       .initial_state = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}},
       .q = {{1, 2, 4}, {1, 2, 4}, {1, 2, 4}},
       .k = {{1, -1, 0}, {0, 1, -1}, {1, 0, -1}, {1, -1, 0}, {1, -1, 0}, {1, 0, -1}},
       .beta = {1, 1, 1, 0, 1, 0},
       .o = {{4, 1, 2}, {1, 4, 2}, {2, 4, 1}},
       .final_state = {{0, 0, 1}, {1, 0, 0}, {0, 1, 0}}},
  };
}

}  // namespace

std::vector<Vector> prefill_vectors_by_hand() {
  std::vector<Vector> vectors;
  for (const auto& derivations : {single_updates(), products(), groups()}) {
    for (const Derivation& derivation : derivations) vectors.push_back(vector_of(derivation));
  }
  return vectors;
}

}  // namespace assay::golden
