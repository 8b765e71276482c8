#include "assay/properties/stream/families.h"

#include "assay/core/error.h"
#include "assay/properties/engine/engine_families.h"

namespace assay::delta {
namespace {

using namespace std::string_literals;
using Values = std::vector<Value>;

struct StyledFamily {
  Family family;
  Style style{};
};

Family::Sweep one_sequence_of(const Integers& lengths) {
  Values values;
  for (const int64_t length : lengths) values.emplace_back(Integers{length});
  return {"lengths", values};
}

Settings with_state() { return {{"initial_state", true}, {"gate", true}}; }
Settings one_head() { return {{"key_heads", int64_t{1}}, {"group", int64_t{1}}}; }

std::vector<StyledFamily> shape_families() {
  const Values flags{true, false};
  const Values head_sizes = as_values({128, 64, 256, 96, 32, 48, 5});
  return {
      {{.name = "ordinary", .summary = "random keys and values, mild decay", .cases = 8}},
      {{.name = "tails",
        .summary = "1, 2 and 3 tokens, and lengths around every usual chunk size",
        .cases = 16,
        .prefers = with_state().with({{"updates", int64_t{1}}}),
        .sweeps = {one_sequence_of(
            {65, 1, 2, 3, 15, 16, 17, 31, 32, 33, 63, 64, 127, 128, 129, 257})}}},
      {{.name = "head-sizes",
        .summary = "large, odd and unequal K and V",
        .cases = 7,
        .prefers = with_state().with(one_head()),
        .sweeps = {{"key_dim", head_sizes}},
        .follows = {{"value_dim", as_values({64, 128, 256, 192, 7, 80, 33})}}}},
      {{.name = "head-groups",
        .summary = "each ratio of value heads to key heads that models use",
        .cases = 5,
        .prefers = {{"lengths", Integers{67}}},
        .sweeps = {{"group", as_values({2, 3, 4, 8, 1})}, {"key_heads", as_values({2, 3})}}}},
      {{.name = "options",
        .summary = "every combination of l2norm, gate and initial state, and other scales",
        .cases = 8,
        .sweeps = {{"l2norm", flags}, {"gate", flags}, {"initial_state", flags}},
        .follows = {{"scale", {0.37, 1.0, "default"s}}}}},
      {{.name = "updates",
        .summary = "2 to 4 updates a token, with tokens that straddle chunks",
        .cases = 6,
        .prefers = with_state(),
        .sweeps = {{"updates", as_values({2, 3, 4})}, {"lengths", as_lists({{43, 22, 21}, {97}})}}},
       {.betas = Betas::up_to_two}},
      {{.name = "packed",
        .summary = "sequences of many lengths, at unaligned starts",
        .needs = {{"packed", true}},
        .sweeps = {{"lengths",
                    as_lists({{1, 64, 3, 130, 63}, {70, 58}, {5, 1, 1, 66, 2}, {64, 128}})}}},
       {.gates = Gates::slow}},
      {{.name = "empty",
        .summary = "the first, a middle, the last or every sequence is empty",
        .needs = {{"packed", true}},
        .prefers = with_state(),
        .sweeps = {{"lengths", as_lists({{33, 0, 0, 70}, {0, 65}, {64, 0}, {0, 0}})}}}},
      {{.name = "nan-neighbour",
        .summary = "every other sequence is full of NaN",
        .cases = 3,
        .prefers = {{"packed", true}},
        .sweeps = {{"lengths", as_lists({{37, 20, 70, 9, 3}, {1, 64, 65}, {130, 5, 17}})}}},
       {.nan_neighbours = true}},
  };
}

std::vector<StyledFamily> gate_families() {
  const Settings gated{{"gate", true}};
  return {
      {{.name = "slow-decay",
        .summary = "decay from 0.99 to 1, so that each chunk's carry matters",
        .needs = gated,
        .sweeps = {one_sequence_of({192, 111, 64, 321})}},
       {.gates = Gates::slow, .betas = Betas::near_one}},
      // A kernel may split such sequences across blocks. Little is forgotten within a piece, so
      // the state that one piece hands to the next matters.
      {{.name = "long-ragged",
        .summary = "a few sequences of 600 to 2,500 tokens, which a kernel may split into pieces",
        .cases = 3,
        .needs = gated,
        .prefers = with_state().with({{"packed", true}, {"key_heads", int64_t{1}}}),
        .sweeps = {{"lengths", as_lists({{2500, 601, 1025}, {700, 1537}, {1090, 3, 2049}})}},
        .follows = {{"dtype", as_words({"fp16", "bf16", "bf16"})},
                    {"updates", as_values({1, 2, 1})},
                    {"group", as_values({1, 1, 2})}},
        .has_properties = false},
       {.gates = Gates::seams, .betas = Betas::sparse}},
      {{.name = "no-decay", .summary = "g is exactly 0", .cases = 3, .needs = gated},
       {.gates = Gates::zero, .betas = Betas::up_to_two}},
      {{.name = "strong-decay",
        .summary = "g down to -20, so that a chunk's decay underflows",
        .cases = 3,
        .needs = gated},
       {.gates = Gates::strong}},
      {{.name = "resets", .summary = "single gates of -300 among slow ones", .needs = gated},
       {.gates = Gates::resets}},
      {{.name = "infinite-gates",
        .summary = "single gates of minus infinity",
        .cases = 2,
        .needs = gated.with({{"infinite_gates", true}})},
       {.gates = Gates::infinite}},
      {{.name = "weak-writes",
        .summary = "thousands of small updates at decay 0.9999, which a narrow state loses",
        .cases = 2,
        .prefers = with_state().with(one_head()).with({{"updates", int64_t{1}}}),
        .sweeps = {one_sequence_of({4096, 2500})},
        .follows = {{"dtype", as_words({"bf16", "fp16"})}},
        .has_properties = false},
       {.gates = Gates::faint, .betas = Betas::weak}},
  };
}

std::vector<StyledFamily> value_families() {
  const auto hard_inverse = [](const char* name, const char* summary, Keys keys, Betas betas) {
    return StyledFamily{
        {.name = name, .summary = summary, .sweeps = {one_sequence_of({130, 64, 200})}},
        {.keys = keys, .gates = Gates::faint, .betas = betas}};
  };
  return {
      hard_inverse("reflections", "beta is 2", Keys::random, Betas::two),
      hard_inverse("near-parallel", "keys close to one direction, beta near 1 or 2",
                   Keys::near_parallel, Betas::near_one_or_two),
      hard_inverse("one-key", "one key repeated, beta near 1 or 2", Keys::one,
                   Betas::near_one_or_two),
      hard_inverse("four-keys", "four distinct keys and beta 2, as in state tracking", Keys::four,
                   Betas::two),
      {{.name = "faint-rows",
        .summary = "l2norm on q and k of length 1 down to 1e-6, and 0",
        .needs = {{"l2norm", true}}},
       {.keys = Keys::faint}},
      {{.name = "long-keys",
        .summary = "keys of length 1/2 to 4 with no l2norm, and beta to match",
        .cases = 3,
        .needs = {{"l2norm", false}}},
       {.keys = Keys::unnormalised}},
      {{.name = "outlier-channels",
        .summary = "a tenth of v's channels are 100 times larger",
        .cases = 3},
       {.outlier_channels = true}},
      {{.name = "uneven-rows",
        .summary = "queries that differ 10,000-fold in length",
        .cases = 3,
        .prefers = {{"l2norm", false}}},
       {.uneven_rows = true}},
  };
}

// How many units of `elements` each make just over 2³¹.
int64_t units_past_31_bits(int64_t elements) {
  return ((int64_t{1} << 31) / elements + 1) * 65 / 64;
}

int64_t value_heads(const Settings& knobs) {
  return knobs.integer("key_heads") * knobs.integer("group");
}

void fill_tokens(Settings& knobs) {
  const int64_t tokens = units_past_31_bits(value_heads(knobs) * knobs.integer("value_dim"));
  knobs.set("lengths", Integers{tokens / knobs.integer("repeats")});
}

void fill_states(Settings& knobs) {
  knobs.set("repeats", units_past_31_bits(value_heads(knobs) * knobs.integer("key_dim") *
                                          knobs.integer("value_dim")));
}

void fill_grid(Settings& knobs) { knobs.set("repeats", 66000 / (2 * value_heads(knobs)) + 1); }

std::vector<StyledFamily> exact_families() {
  const Style swaps{.keys = Keys::swaps};
  const Settings unscaled{{"l2norm", false}, {"scale", 1.0}};
  const Settings wide{{"dtype", "bf16"s},          {"key_dim", int64_t{128}},
                      {"value_dim", int64_t{128}}, {"key_heads", int64_t{16}},
                      {"group", int64_t{1}},       {"updates", int64_t{1}}};
  return {
      {{.name = "exact-swaps",
        .summary = "updates swap rows of a small-integer state, so every bit must match",
        .needs = {{"l2norm", false}},
        .prefers = unscaled,
        .sweeps = {{"lengths", as_lists({{300}, {65, 1, 130}, {2050}, {17, 17}})}}},
       swaps},
      {{.name = "many-sequences",
        .summary = "sequences times heads passes 65,535",
        .cases = 1,
        .needs = {{"l2norm", false}, {"lengths", Integers{1, 2}}},
        .prefers = unscaled,
        .sweeps = {{"key_dim", as_values({4, 16, 64, 128})},
                   {"value_dim", as_values({4, 16, 64, 128})}},
        .finish = fill_grid,
        .has_properties = false},
       swaps},
      {{.name = "huge-tokens",
        .summary = "v and o pass 2^31 elements, in one sequence and in many",
        .cases = 2,
        .needs = unscaled,
        .prefers = wide,
        .sweeps = {{"repeats", as_values({1, 40})}},
        .finish = fill_tokens,
        .has_properties = false},
       swaps},
      {{.name = "huge-states",
        .summary = "the states pass 2^31 elements",
        .cases = 1,
        .needs = unscaled.with({{"lengths", Integers{2}}}),
        .prefers = wide.with(with_state()),
        .finish = fill_states,
        .has_properties = false},
       swaps},
  };
}

const std::vector<StyledFamily>& styled_families() {
  static const std::vector<StyledFamily> all = [] {
    std::vector<StyledFamily> families;
    for (const auto& group :
         {shape_families(), gate_families(), value_families(), exact_families()}) {
      families.insert(families.end(), group.begin(), group.end());
    }
    return families;
  }();
  return all;
}

}  // namespace

std::vector<Knob> prefill_knobs() {
  const Values flags{false, true};
  const Values mostly{true, true, false};
  const Values head_sizes = as_values({4, 16, 32, 64, 128, 256});
  const Values usual_sizes = as_values({16, 64, 64, 128});
  return {
      {"dtype", as_words({"bf16", "fp16", "fp32"}), as_words({"bf16", "bf16", "fp16", "fp32"}),
       KnobCost::variant},
      {"key_dim", head_sizes, usual_sizes, KnobCost::variant},
      {"value_dim", head_sizes, usual_sizes, KnobCost::variant},
      {"key_heads", as_values({1, 2, 4}), as_values({1, 2}), KnobCost::variant},
      {"group", as_values({1, 2, 4}), as_values({1, 2}), KnobCost::variant},
      {"updates", as_values({1, 2, 3, 4}), as_values({1, 1, 1, 1, 2, 3, 4}), KnobCost::variant},
      {"beta_type", as_words({"fp32", "input"}), {}, KnobCost::variant},
      {"index_type", as_words({"int32", "int64"}), {}, KnobCost::variant},
      {"packed", flags, {}, KnobCost::recompiles},
      {"gate", flags, mostly, KnobCost::recompiles},
      {"initial_state", flags, mostly, KnobCost::recompiles},
      {"l2norm", flags, {}, KnobCost::recompiles},
      {"infinite_gates", flags, {false}},
      {"scale", {"default"s, 1.0, 0.37}, {"default"s}},
      {"lengths", as_lists({{70}, {128}, {150}, {256}, {45, 90}, {64, 128}, {100, 7, 66}})},
      {"repeats", as_values({1})},
  };
}

std::vector<Settings> prefill_variants() {
  const auto variant = [](const char* dtype, const Integers& size, bool packed, bool l2norm) {
    return Settings{{"dtype", std::string(dtype)},
                    {"key_dim", size[0]},
                    {"value_dim", size[1]},
                    {"key_heads", size[2]},
                    {"group", size[3]},
                    {"updates", size[4]},
                    {"beta_type", l2norm ? "input"s : "fp32"s},
                    {"index_type", packed ? "int32"s : "int64"s},
                    {"packed", packed},
                    {"gate", true},
                    {"initial_state", true},
                    {"l2norm", l2norm}};
  };
  // K, V, key heads, value heads for each, updates. The first four have Qwen3.5's shape, sizes that
  // are no multiple of 32, and a state so small that 65,536 of them fit.
  return {variant("bf16", {128, 128, 2, 2, 1}, true, true),
          variant("bf16", {128, 128, 16, 2, 1}, false, true),
          variant("fp16", {80, 48, 2, 3, 3}, true, false),
          variant("fp32", {16, 16, 3, 1, 2}, false, false),
          variant("bf16", {256, 256, 1, 2, 1}, true, false),
          variant("fp16", {64, 128, 2, 4, 4}, false, true),
          variant("bf16", {96, 192, 2, 1, 1}, true, true),
          variant("fp32", {32, 48, 2, 8, 1}, false, false)};
}

std::vector<Family> prefill_families() {
  std::vector<Family> families;
  for (const StyledFamily& styled : styled_families()) families.push_back(styled.family);
  return families;
}

Family repeated_sequences() {
  // Long enough for the tokens to outweigh the states.
  Family family = many_rows_family({{"lengths", Integers{389}},
                                    {"key_dim", int64_t{64}},
                                    {"value_dim", int64_t{64}},
                                    {"key_heads", int64_t{2}},
                                    {"group", int64_t{1}},
                                    {"updates", int64_t{1}}});
  family.borrows_values = false;
  return family;
}

const Style& style_of(const std::string& family) {
  if (family == "raw-gates" || family == "spare-rows" || family == "many-rows")
    return style_of("ordinary");
  for (const StyledFamily& styled : styled_families()) {
    if (styled.family.name == family) return styled.style;
  }
  reject("delta.prefill has no family '{}'", family);
}

bool has_usual_gates(const std::string& family) {
  const Style& style = style_of(family);
  return style.gates == Gates::usual && style.keys != Keys::swaps;
}

}  // namespace assay::delta
