#include <cmath>

#include "assay/golden/delta/vectors.h"
#include "assay/golden/stream/design.h"
#include "assay/reference/delta/decode.h"

namespace assay::golden {
namespace {

using Numbers = std::vector<double>;

Tensor list(const Numbers& values, DType dtype = DType::int32) {
  return {dtype, {std::ssize(values)}, values};
}

// Six slots, of which sequences take 4, 1 and 3.
void add_pool(Random random, TensorMap& inputs) {
  Shape shape = inputs.at("initial_state").shape();
  inputs["slots"] = list({4, 1, 3}).slice(0, 0, shape[0]);
  shape[0] = 6;
  inputs["pool"] = normal(random, DType::fp32, shape);
  inputs.erase("initial_state");
}

void make_raw(TensorMap& inputs) {
  inputs["a"] = Tensor(DType::bf16, {6, 1}, {0.5, -30, 96, 3, -1, 24});
  inputs["b"] = Tensor(DType::bf16, {6, 1}, {0.3, 2, -1, 40, -40, 1});
  inputs["A_log"] = list({-4}, DType::fp32);
  inputs["dt_bias"] = list({-2}, DType::fp32);
  inputs.erase("g");
  inputs.erase("beta");
}

std::vector<Design> designs() {
  return {
      {.name = "slots",
       .fault = "a sequence's number is taken for its slot, or the state is transposed",
       .reason = "three sequences have slots 4, 1 and 3 of six",
       .lengths = {1, 1, 1}},
      {.name = "padding",
       .fault = "padding is clamped onto slot 0, or its output is not zeroed",
       .reason = "the second sequence has slot -1",
       .lengths = {1, 2, 1},
       .edit = [](TensorMap& inputs) { inputs["slots"] = list({4, -1, 3}); }},
      {.name = "fresh",
       .fault = "a recycled slot is not cleared, or is cleared by a factor of 0",
       .reason = "the first sequence is fresh, and its slot holds NaN",
       .lengths = {2, 1},
       .edit =
           [](TensorMap& inputs) {
             inputs["fresh"] = list({1, 0}, DType::boolean);
             fill(inputs.at("pool"), 4, 5, NAN);
           }},
      {.name = "rollback",
       .fault = "a token's slot gets another token's state, or the starting slot is overwritten",
       .reason = "one sequence starts from a slot that it does not write, and one from a slot that "
                 "it does",
       .lengths = {3, 2},
       .gate = {-0.3, 0},
       .edit = [](TensorMap& inputs) { inputs["token_slots"] = list({0, 5, 2, 1, 3}); }},
      {.name = "raw-gates",
       .fault = "softplus overflows, dt_bias is misplaced, or beta is not doubled",
       .reason = "a reaches 96 at a slow rate, b reaches 40, and double_beta is on",
       .lengths = {3, 2, 1},
       .options = {{"double_beta", true}},
       .edit = make_raw},
      {.name = "bf16-pool",
       .fault = "the state is rounded after every token, and not only when it is stored",
       .reason = "16 weak updates at decay 0.998, each of which changes the state by less than a "
                 "bf16 step",
       .lengths = {16},
       .dtype = DType::fp32,
       .gate = {-2e-3, -1e-3},
       .beta = {0, 0x1p-9},
       .packed = true,
       .edit = [](TensorMap& inputs) { inputs["pool"] = inputs.at("pool").to(DType::bf16); }},
  };
}

Vector by_hand() {
  const auto each_token = [](const Numbers& row, Shape shape) {
    shape.insert(shape.begin(), {1, 1});
    const Tensor one(DType::fp32, shape, row);
    return concatenate({one, one, one});
  };
  const Call call{.inputs = {{"q", each_token({1, 1}, {2})},
                             {"k", each_token({1, 0}, {2})},
                             {"v", each_token({4}, {1})},
                             {"a", each_token({3}, {})},
                             {"b", each_token({0}, {})},
                             {"A_log", list({0}, DType::fp32)},
                             {"dt_bias", list({-3}, DType::fp32)},
                             {"pool", Tensor(DType::fp32, {3, 1, 2, 1}, {7, 7, 2, 10, 8, 9})},
                             {"slots", list({1, -1, 0})},
                             {"fresh", list({0, 0, 1}, DType::boolean)}},
                  .options = {{"scale", 1.0}}};
  return {.op = "delta.decode",
          .name = "hand-step",
          .fault = "a raw gate, a slot, padding or a fresh start is mishandled",
          .reason =
              "softplus(0) = ln 2 halves the state, and sigmoid(0) = 1/2. So slot 1 goes from (2, "
              "10) by (1, 5) "
              "to (2.5, 5), fresh slot 0 becomes (2, 0), and slot 2 stays",
          .calls = {call},
          .by_hand = {{{"o", Tensor(DType::fp64, {3, 1, 1}, {7.5, 0, 2})},
                       {"pool", Tensor(DType::fp64, {3, 1, 2, 1}, {2, 0, 2.5, 5, 8, 9})}}}};
}

}  // namespace

std::vector<Vector> decode_vectors() {
  std::vector<Vector> vectors{by_hand()};
  for (const Design& design : designs())
    vectors.push_back(vector_of("delta.decode", design, add_pool));
  return vectors;
}

Results solve_decode_precisely(const Calls& calls) {
  return {delta::decode_precise({calls.at(0).inputs, calls.at(0).options})};
}

}  // namespace assay::golden
