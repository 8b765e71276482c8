#include "assay/golden/pace/vectors.h"

namespace assay::golden {
namespace {

using Numbers = std::vector<double>;

// One head of 2 × 2 in int4, with bf16 keys, int4 values and a period of 2. Its pool is empty.
Call small_call(int64_t slots, const Numbers& q, const Numbers& k, const Numbers& v,
                const Numbers& beta) {
  const int64_t tokens = std::ssize(beta);
  return {.inputs = {{"q", {DType::bf16, {tokens, 1, 2}, q}},
                     {"k", {DType::bf16, {tokens, 1, 2}, k}},
                     {"v", {DType::bf16, {tokens, 1, 2}, v}},
                     {"beta", {DType::fp32, {tokens, 1}, beta}},
                     {"codes", {DType::int16, {slots, 1, 2, 2}}},
                     {"scales", {DType::fp16, {slots, 1, 1, 2}}},
                     {"zero_points", {DType::int16, {slots, 1, 1, 2}}},
                     {"keys", {DType::bf16, {slots, 1, 2, 2}}},
                     {"values", {DType::int8, {slots, 1, 2, 2}}},
                     {"value_scales", {DType::fp16, {slots, 1, 2}}},
                     {"gates", {DType::fp32, {slots, 1, 2}}},
                     {"held", {DType::int32, {slots, 1}}}},
          .options = grid_options(4, "symmetric", "key", 2)
                         .with({{"key_bits", int64_t{16}},
                                {"value_bits", int64_t{4}},
                                {"period", int64_t{2}},
                                {"scale", 1.0}})};
}

// A tensor like one of the call's inputs.
std::pair<std::string, Tensor> like(const Call& call, const char* name, const Numbers& values) {
  return {name, {call.inputs.at(name).dtype(), call.inputs.at(name).shape(), values}};
}

}  // namespace

Vector pace_prefill_by_hand() {
  Call call =
      small_call(1, {1, 0, 0, 1, 0, 1}, {1, 0, 0, 1, 1, 0}, {7, 14, 2.25, -3.5, 0, 0}, {1, 1, 0.5});
  call.inputs["slots"] = Tensor(DType::int32, {1});
  call.options.set("interval", int64_t{2});
  return {"pace.prefill",
          "hand-interval",
          "the state is rounded a token early or late, or only at the end",
          "two tokens write the rows (7, 14) and (2.25, -3.5), and read them back. The scales are "
          "then 1 and 2, so the third token reads (2, -4). It halves the first row, and the last "
          "rounding has the scales 0.5 and 1",
          {call},
          {{{"o", {DType::fp64, {3, 1, 2}, {7, 14, 2.25, -3.5, 2, -4}}},
            like(call, "codes", {7, 7, 4, -4}),
            like(call, "scales", {0.5, 1}),
            like(call, "held", {0})}}};
}

Vector pace_decode_by_hand() {
  Call call = small_call(2, {1, 1, 0, 1}, {1, 0, 0, 1}, {0, 2.25, 12.5, -10.5}, {1, 0.5});
  call.inputs["slots"] = Tensor(DType::int32, {2}, {0, 1});
  for (const auto& [name, tensor] :
       {like(call, "codes", {7, 0, 2, 7, 7, 0, 2, 7}), like(call, "scales", {1, 0.5, 1, 0.5}),
        like(call, "keys", {0, 0, 0, 0, 1, 0, 0, 0}),
        like(call, "values", {0, 0, 0, 0, -7, 2, 0, 0}), like(call, "value_scales", {0, 0, 1, 0}),
        like(call, "held", {0, 1})}) {
    call.inputs[name] = tensor;
  }
  return {"pace.decode",
          "hand-period",
          "the output has the rounded update, or the flush comes late or leaves an entry out",
          "both slots have the rows (7, 0) and (2, 3.5). The first sequence has u = (-7, 2.25), "
          "outputs (9, 3.5) + u, and stores (-7, 2). The second holds that entry already, has u = "
          "(5.25, -7), outputs (2, 3.5) + u, and flushes to the rows (0, 2) and (7, -3.5)",
          {call},
          {{{"o", {DType::fp64, {2, 1, 2}, {2, 5.75, 7.25, -3.5}}},
            like(call, "codes", {7, 0, 2, 7, 0, 4, 7, -7}),
            like(call, "scales", {1, 0.5, 1, 0.5}),
            like(call, "values", {-7, 2, 0, 0, -7, 2, 0, 0}),
            like(call, "held", {1, 0})}}};
}

}  // namespace assay::golden
