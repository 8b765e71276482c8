#include <cmath>

#include "assay/golden/pace/vectors.h"
#include "assay/golden/stream/design.h"
#include "assay/reference/pace/schedule.h"

namespace assay::golden {
namespace {

using pace::Phase;

struct PoolDesign {
  Design tokens;
  std::vector<double> slots;
  Integers held;  // In each slot of the pool.
  bool has_wide_head = false;
};

std::vector<float> normal_floats(Random random, int64_t count) {
  const std::vector<double> values = normal(random, DType::fp32, {count}).values();
  return {values.begin(), values.end()};
}

pace::Record random_record(Random of_slot, const pace::PoolFormat& format, int64_t head) {
  const pace::StateShape& shape = format.states.shape;
  const Random own = of_slot[head];
  pace::Record record{format.states.quantize(normal_floats(own["state"], shape.size()), head), {}};
  float gate = 0;
  for (int64_t i = 0; i < format.period; ++i) {
    pace::RoundedVector key = pace::round_vector(
        normal_floats(of_slot["key"][head / format.heads_per_key()][i], shape.key_dim),
        format.key_bits);
    key.scale = pace::scale_for_length(key.codes, 1);
    gate -= static_cast<float>(own["gate"][i].uniform(0, 0.2));
    record.entries.push_back(
        {key,
         pace::round_vector(normal_floats(own["value"][i], shape.value_dim), format.value_bits),
         gate});
  }
  return record;
}

// The places of a buffer that are not held have entries all the same, as after a flush.
void add_pool(const PoolDesign& design, Random random, TensorMap& inputs) {
  const Design& d = design.tokens;
  inputs.erase("initial_state");
  inputs["slots"] = Tensor(DType::int32, {std::ssize(design.slots)}, design.slots);
  if (design.has_wide_head) inputs["wide"] = Tensor(DType::boolean, {2}, {0, 1});
  const auto format = pace::PoolFormat::parse(inputs, d.options, d.key_heads, d.value_heads,
                                              {d.key_dim, d.value_dim});
  pace::Pool pool(format,
                  pace::zeros_of(pace::Pool::types(format, std::ssize(design.held), false)));
  for (int64_t slot = 0; slot < pool.slots(); ++slot) {
    for (int64_t head = 0; head < d.value_heads; ++head) {
      pool.write(slot, head, random_record(random[slot], format, head));
      pool.set_held(slot, head, design.held[slot]);
    }
  }
  inputs.insert(pool.tensors().begin(), pool.tensors().end());
}

std::vector<Vector> vectors_of(Phase phase, const std::vector<PoolDesign>& designs) {
  const bool decodes = phase == Phase::decode;
  std::vector<Vector> vectors{decodes ? pace_decode_by_hand() : pace_prefill_by_hand()};
  for (const PoolDesign& design : designs) {
    vectors.push_back(vector_of(decodes ? "pace.decode" : "pace.prefill", design.tokens,
                                [&](Random random, TensorMap& inputs) {
                                  add_pool(design, random, inputs);
                                  if (decodes) inputs.erase("cu_seqlens");
                                }));
  }
  return vectors;
}

// Row 0 keeps every scale at 4. Each token writes integers that are no ties into one other row, and
// reads one. Nothing else is rounded, in any precision.
void write_single_rows(TensorMap& inputs) {
  const Random random = Random(2)["rows"];
  const int64_t tokens = inputs.at("q").extent(0);
  for (const char* name : {"q", "k"}) {
    fill(inputs.at(name), 0, tokens, 0);
    for (int64_t t = 0; t < tokens; ++t)
      inputs.at(name).set(16 * t + 1 + random[name][t].below(15), 1);
  }
  for (int64_t i = 0; i < inputs.at("v").size(); ++i)
    inputs.at("v").set(i,
                       static_cast<double>(4 * random[i].below(11) - 21 + random[i][0].below(3)));
  fill(inputs.at("beta"), 0, tokens, 1);
  inputs.erase("g");
  fill(inputs.at("scales"), 0, 2, 4);
  for (int64_t i = 0; i < inputs.at("codes").size(); ++i)
    inputs.at("codes").set(i, i % 256 < 16 ? 7 : 0);
}

Settings small_groups() { return grid_options(4, "symmetric", "key", 16); }

// The two schemes at a real model's head size, with one sequence in each slot.
std::vector<PoolDesign> schemes(const Integers& lengths, const Integers& held) {
  Design design{.name = "pace-4",
                .fault = "a key or a value is rounded at the wrong point, or the state misread",
                .reason = "heads of 128 × 128, at two points of the period",
                .lengths = lengths,
                .key_dim = 128,
                .value_dim = 128,
                .gate = {-0.2, 0},
                .length = {0.5, 3},
                .options = grid_options(4, "symmetric", "key", 64).with({{"l2norm", true}})};
  std::vector<PoolDesign> designs{{design, {1, 0}, held}};
  design.name = "pace-4-8";
  design.fault = "wide is ignored, or an int4 key is not rounded first and given unit length";
  design.reason = "the second of two affine heads has 8 bits, and both share a key";
  design.value_heads = 2;
  design.options = design.options.with(grid_options(4, "affine", "key", 32))
                       .with({{"key_bits", int64_t{4}}, {"value_bits", int64_t{16}}});
  designs.push_back({design, {1, 0}, held, true});
  return designs;
}

PoolDesign head_mapping(const Integers& lengths) {
  return {{.name = "head-mapping",
           .fault = "value head h reads key head h % H",
           .reason = "four value heads share two key heads",
           .lengths = lengths,
           .key_heads = 2,
           .value_heads = 4,
           .options = small_groups()},
          {0, 1},
          {2, 7}};
}

PoolDesign padding(const Integers& lengths) {
  return {{.name = "slots",
           .fault = "a sequence's number is taken for its slot, or padding lands on slot 0",
           .reason = "three sequences have the slots 3, -1 and 1 of four",
           .lengths = lengths,
           .options = small_groups()},
          {3, -1, 1},
          {1, 7, 2, 4}};
}

Results solve_precisely(Phase phase, const Calls& calls) {
  return {
      pace::solve({phase, calls.at(0).inputs, calls[0].options}, {pace::Solver::Kind::precise})};
}

}  // namespace

std::vector<Vector> pace_prefill_vectors() {
  std::vector<PoolDesign> designs = schemes({3, 2}, {0, 3});
  designs[0].tokens.fault = "groups lie along the wrong axis, or the codes are misread";
  designs[1].tokens.fault = "wide is ignored";
  designs.insert(designs.end(), {head_mapping({5, 3}), padding({4, 3, 6})});
  designs.push_back(
      {{.name = "intervals",
        .fault = "the state is rounded late, never, or by a count from the batch's start",
        .reason = "the second sequence starts at token 5, and passes 256 tokens",
        .lengths = {5, 270},
        .options = small_groups().with({{"scale", 1.0}}),
        .edit = write_single_rows},
       {0, 1},
       {0, 0}});
  designs.push_back({{.name = "buffers",
                      .fault = "a slot's entries are ignored, or left in it",
                      .reason = "both slots hold entries, and the second sequence is empty",
                      .lengths = {6, 0},
                      .options = small_groups()},
                     {0, 1},
                     {5, 3}});
  designs.push_back({{.name = "fresh",
                      .fault = "a recycled slot is not cleared, or is cleared by a factor of 0",
                      .reason = "the first sequence is fresh, and its slot's scales are NaN",
                      .lengths = {6, 4},
                      .options = small_groups(),
                      .edit =
                          [](TensorMap& inputs) {
                            inputs["fresh"] = Tensor(DType::boolean, {2}, {1, 0});
                            fill(inputs.at("scales"), 0, 1, NAN);
                          }},
                     {0, 1},
                     {5, 3}});
  return vectors_of(Phase::prefill, designs);
}

std::vector<Vector> pace_decode_vectors() {
  std::vector<PoolDesign> designs = schemes({1, 1}, {3, 7});
  designs.insert(designs.end(), {head_mapping({1, 1}), padding({1, 1, 1})});
  designs.push_back({{.name = "phases",
                      .fault = "a flush comes early or late, or a stale entry or gate is read",
                      .reason = "four sequences hold 0, 1, 2 and 3 entries, with a period of 4",
                      .lengths = {1, 1, 1, 1},
                      .gate = {-0.5, 0},
                      .options = small_groups().with({{"period", int64_t{4}}})},
                     {0, 1, 2, 3},
                     {0, 1, 2, 3}});
  designs.push_back(
      {{.name = "resets",
        .fault = "a decay is formed as e^G times e^-G_i, or the sum of gates is infinite",
        .reason = "a gate of -300 meets a flush, and one of minus infinity does not",
        .lengths = {1, 1},
        .options = small_groups(),
        .edit =
            [](TensorMap& inputs) {
              inputs["g"] = Tensor(DType::fp32, {2, 1}, {-300, -INFINITY});
            }},
       {0, 1},
       {7, 2}});
  return vectors_of(Phase::decode, designs);
}

Results solve_pace_prefill_precisely(const Calls& calls) {
  return solve_precisely(Phase::prefill, calls);
}

Results solve_pace_decode_precisely(const Calls& calls) {
  return solve_precisely(Phase::decode, calls);
}

}  // namespace assay::golden
