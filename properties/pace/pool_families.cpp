#include <algorithm>
#include <set>

#include "assay/properties/pace/pool_cases.h"
#include "assay/properties/stream/families.h"
#include "assay/properties/stream/workloads.h"

namespace assay::pace {
namespace {

using namespace std::string_literals;

Family::Sweep batches(const std::vector<Integers>& lengths) {
  return {"lengths", Values(lengths.begin(), lengths.end())};
}

Settings small_heads() {
  return {{"key_dim", int64_t{64}}, {"value_dim", int64_t{64}}, {"key_heads", int64_t{1}}};
}

// delta.prefill's gates, keys and values, on this operation's own sizes.
std::vector<Family> borrowed_families() {
  const std::set<std::string> borrowed{"no-decay",       "strong-decay",     "resets",
                                       "infinite-gates", "reflections",      "one-key",
                                       "faint-rows",     "outlier-channels", "slow-decay"};
  std::vector<Family> families;
  for (const Family& family : delta::prefill_families()) {
    if (!borrowed.contains(family.name)) continue;
    families.push_back({.name = family.name,
                        .summary = family.summary,
                        .cases = 3,
                        .needs = family.needs,
                        .has_properties = false});
  }
  return families;
}

std::vector<Family> format_families(Phase phase) {
  const Family::Sweep grids{"grid", as_words({"symmetric", "affine"})};
  std::vector<Family> families;
  for (const NamedFormat& format : named_formats()) {
    if (!format.has_pool) continue;
    families.push_back(
        {.name = format.name,
         .summary = format.summary,
         .cases = 2,
         .needs = named_format(format.name, pool_knobs(phase)),
         .prefers = {{"key_dim", int64_t{128}},
                     {"value_dim", int64_t{128}},
                     {"key_heads", int64_t{2}},
                     {"group", int64_t{2}}},
         .follows = {{"dtype", as_words({"bf16", "fp16"})}, {"l2norm", {true, false}}}});
  }
  families.insert(families.end(),
                  {{.name = "widths",
                    .summary = "states, keys and values of other widths",
                    .cases = 7,
                    .prefers = small_heads(),
                    .sweeps = {{"bits", as_values({8, 4, 2, 3, 5, 6, 7})}},
                    .follows = {{"key_bits", as_values({4, 16, 8, 3, 6})},
                                {"value_bits", as_values({4, 8, 16, 5})}},
                    .has_properties = false},
                   {.name = "mixed-heads",
                    .summary = "wide heads among many narrow ones",
                    .cases = 2,
                    .needs = {{"wide", "heads"s}},
                    .prefers = small_heads().with({{"key_heads", int64_t{12}},
                                                   {"group", int64_t{3}},
                                                   {"bits", int64_t{4}},
                                                   {"sequences", int64_t{2}},
                                                   {"lengths", Integers{9}},
                                                   {"calls", int64_t{1}}}),
                    .sweeps = {grids},
                    .has_properties = false},
                   {.name = "empty-state",
                    .summary = "a pool of zeros, and tokens whose k or v is zero",
                    .sweeps = {grids},
                    .follows = {{"key_bits", as_values({8, 8, 4})}}},
                   {.name = "one-sided",
                    .summary = "states whose affine groups are all positive",
                    .cases = 1,
                    .needs = {{"grid", "affine"s}},
                    .prefers = small_heads().with({{"lengths", Integers{3}}, {"fresh", false}}),
                    .has_properties = false},
                   {.name = "tiny-values",
                    .summary = "scales among fp16's subnormal numbers",
                    .cases = 2,
                    .sweeps = {grids}},
                   {.name = "huge-values",
                    .summary = "scales past fp16's largest number",
                    .cases = 2,
                    .needs = {{"dtype", "bf16"s}},
                    .sweeps = {grids}}});
  return families;
}

std::vector<Family> batch_families() {
  const Settings three{
      {"sequences", int64_t{3}}, {"lengths", Integers{35, 2, 33}}, {"packed", true}};
  const Values tensors = as_words({"q", "k", "v", "beta", "g", "o", "pool", "codes"});
  const Settings small =
      three.with({{"key_heads", int64_t{2}}, {"group", int64_t{1}}, {"gate", true}});
  return {{.name = "ordinary", .summary = "random tokens, in any format", .cases = 8},
          {.name = "head-sizes",
           .summary = "large, small and unequal K and V",
           .cases = 5,
           .prefers = {{"key_heads", int64_t{1}}},
           .sweeps = {{"key_dim", as_values({128, 256, 64, 96, 32})}},
           .follows = {{"value_dim", as_values({256, 128, 192, 32, 96})},
                       {"group_size", as_values({128, 64, 32, 32, 32})}},
           .has_properties = false},
          {.name = "head-groups",
           .summary = "each ratio of value heads to key heads that models use",
           .prefers = small_heads().with({{"key_heads", int64_t{2}}}),
           .sweeps = {{"group", as_values({2, 3, 4, 1})}},
           .has_properties = false},
          {.name = "options",
           .summary = "with and without l2norm and the gate, and other scales",
           .sweeps = {{"l2norm", {true, false}}, {"gate", {true, false}}},
           .follows = {{"scale", {0.37, 1.0, "default"s}}, {"key_bits", as_values({4, 4, 8})}}},
          {.name = "slots",
           .summary = "permuted slots in a larger, dirty pool",
           .cases = 2,
           .needs = {{"scattered", true}},
           .prefers = three,
           // The properties of equal bits see most in fp32.
           .follows = {{"dtype", as_words({"fp32", "bf16"})}}},
          {.name = "padding",
           .summary = "some or all sequences have no slot",
           .cases = 2,
           .prefers = three,
           .sweeps = {{"padding", {"some"s, "all"s}}}},
          {.name = "nan-neighbour",
           .summary = "every other sequence is full of NaN",
           .cases = 2,
           .prefers = three},
          {.name = "strides",
           .summary = "one tensor as a view with NaN in its gaps",
           .cases = 8,
           .prefers = small,
           .sweeps = {{"layout_of", tensors}},
           .follows = {{"layout", as_words({"padded", "permuted", "interleaved"})}},
           .has_properties = false},
          {.name = "far-strides",
           .summary = "one stride takes offsets past 32 bits",
           .cases = 8,
           .needs = {{"layout", "far"s}},
           // The last slot is the farthest, so it must be in use.
           .prefers = small.with({{"scattered", false}, {"padding", "none"s}}),
           .sweeps = {{"layout_of", tensors}},
           .has_properties = false}};
}

std::vector<Family> decode_families() {
  const Values least = as_values({4, 16, 32, 64, 128});
  return {{.name = "periods",
           .summary = "periods from 1 to 32, with sequences at different points of them",
           .cases = 7,
           .prefers = {{"sequences", int64_t{3}},
                       {"calls", int64_t{5}},
                       {"phases", "staggered"s},
                       {"key_heads", int64_t{1}}},
           .sweeps = {{"period", as_values({1, 2, 32, 3, 16, 7, 8})}},
           .has_properties = false},
          {.name = "weak-writes",
           .summary = "a whole period of updates that are each less than one step",
           .cases = 2,
           .prefers = small_heads().with(
               {{"calls", int64_t{9}}, {"phases", "empty"s}, {"period", int64_t{8}}}),
           .has_properties = false},
          {.name = "many-sequences",
           .summary = "sequences times heads passes 65,535",
           .cases = 1,
           .needs = {{"sequences", int64_t{8200}},
                     {"key_heads", int64_t{4}},
                     {"group", int64_t{2}},
                     {"calls", int64_t{1}}},
           .prefers = {{"period", int64_t{2}}},
           .sweeps = {{"key_dim", least}, {"value_dim", least}, {"group_size", least}},
           .has_properties = false},
          {.name = "long-run",
           .summary = "many steps of one sequence, which go on until drift shows",
           .cases = 2,
           .needs = {{"calls", kLongRunCalls}},
           .prefers = small_heads().with(
               {{"sequences", int64_t{1}}, {"group", int64_t{1}}, {"padding", "none"s}})}};
}

std::vector<Family> prefill_families() {
  const Settings packed{{"packed", true}};
  return {
      {.name = "tails",
       .summary = "lengths around a chunk, and around the interval",
       .cases = 8,
       .prefers = small_heads().with({{"interval", int64_t{256}}}),
       .sweeps = {batches({{257}, {1}, {63}, {64}, {65}, {255}, {256}, {513}})}},
      {.name = "intervals",
       .summary = "several roundings in one call",
       .prefers = packed.with({{"key_heads", int64_t{1}}, {"padding", "none"s}}),
       .sweeps = {batches({{300, 70}, {130, 520}})},
       .follows = {{"interval", as_values({64, 128, 256})},
                   {"key_dim", as_values({128, 64, 128, 256})},
                   {"wide", as_words({"heads", "none"})},
                   {"grid", as_words({"affine", "symmetric", "symmetric"})}}},
      {.name = "exact-rounding",
       .summary = "small integers in single rows, so that each rounding shows in any precision",
       .needs = {{"l2norm", false}, {"axis", "key"s}, {"fresh", false}},
       .prefers = packed.with({{"scale", 1.0}, {"padding", "none"s}, {"key_heads", int64_t{1}}}),
       .sweeps = {batches({{600}, {3, 321, 270}})},
       .follows = {{"interval", as_values({256, 256, 64})}}},
      {.name = "empty",
       .summary = "empty sequences, whose buffers are only flushed",
       .cases = 3,
       .needs = packed,
       .sweeps = {batches({{33, 0, 0, 70}, {0, 65}, {0, 0}})}},
      {.name = "fresh",
       .summary = "recycled slots that hold NaN, and must start from zero",
       .cases = 2,
       .needs = {{"fresh", true}},
       .prefers = packed.with({{"lengths", Integers{40, 70, 0, 5}}})}};
}

}  // namespace

std::vector<Knob> pool_knobs(Phase phase) {
  const bool decodes = phase == Phase::decode;
  std::vector<Knob> knobs = delta::prefill_knobs();
  std::set<std::string> dropped{"updates", "initial_state", "repeats"};
  if (decodes) dropped.insert({"lengths", "packed"});
  std::erase_if(knobs, [&](const Knob& knob) { return dropped.contains(knob.name); });
  for (Knob& knob : knobs) {
    if (knob.name.ends_with("_dim"))
      knob = {knob.name, as_values({16, 32, 64, 128, 256}), as_values({64, 128}), knob.cost};
  }
  constexpr KnobCost kCost = KnobCost::recompiles;
  knobs.insert(
      knobs.end(),
      {{"bits", as_values({4, 8, 2, 3, 5, 6, 7}), as_values({4, 4, 8}), kCost},
       {"group_size", as_values({16, 32, 64, 128}), as_values({32, 64}), kCost},
       {"axis", as_words(kAxisNames), as_words({"key", "key", "key", "value"}), kCost},
       {"grid", as_words({"symmetric", "affine"}), {}, kCost},
       {"wide", as_words({"none", "heads"}), as_words({"none", "none", "heads"}), kCost},
       {"wide_bits", as_values({8}), {}, kCost},
       {"key_bits", as_values({8, 4, 16}), as_values({8, 8, 4}), kCost},
       {"value_bits", as_values({8, 16, 4}), as_values({8, 8, 16}), kCost},
       {"period", as_values({1, 2, 4, 8, 16, 32}), as_values({8, 8, 4}), kCost},
       {"phases", as_words({"empty", "staggered"}), as_words({"staggered"})},
       {"scattered", {false, true}, {false, true, true}},
       {"padding", as_words({"none", "some", "all"}), as_words({"none", "none", "some"})},
       {"calls", as_values({1, 2, 4}), decodes ? as_values({2, 4}) : as_values({1, 1, 2})}});
  if (decodes) {
    knobs.push_back({"sequences", as_values({1, 2, 3, 5}), as_values({1, 2, 3})});
  } else {
    knobs.push_back({"fresh", {false, true}, {false, false, true}, kCost});
    knobs.push_back({"interval", as_values({256, 64, 128}), as_values({256}), kCost});
  }
  return knobs;
}

std::vector<Settings> pool_variants() {
  const auto variant = [](const char* dtype, int64_t key_dim, int64_t group) {
    return Settings{
        {"dtype", std::string(dtype)}, {"key_dim", key_dim}, {"value_dim", int64_t{128}},
        {"key_heads", int64_t{2}},     {"group", group},     {"beta_type", "fp32"s},
        {"index_type", "int32"s}};
  };
  return {variant("bf16", 128, 2), variant("fp16", 64, 1), variant("fp32", 64, 3)};
}

std::vector<Family> pool_families(Phase phase) {
  const std::vector<Knob> knobs = pool_knobs(phase);
  std::vector<Family> families;
  for (const auto& group : {batch_families(), format_families(phase), borrowed_families(),
                            phase == Phase::decode ? decode_families() : prefill_families()}) {
    for (Family family : group) {
      // The lists that both operations share name knobs of either.
      for (const char* name : {"sequences", "lengths", "packed", "fresh"}) {
        if (std::ranges::count(knobs, name, &Knob::name) == 0) family.prefers.erase(name);
      }
      families.push_back(family);
    }
  }
  return families;
}

std::vector<Workload> pool_workloads(Phase phase) {
  const std::vector<Knob> known = pool_knobs(phase);
  const Settings all = delta::prefill_workloads().front().knobs.with({{"packed", false},
                                                                      {"phases", "staggered"s},
                                                                      {"scattered", false},
                                                                      {"padding", "none"s},
                                                                      {"calls", int64_t{1}},
                                                                      {"sequences", int64_t{128}},
                                                                      {"fresh", false},
                                                                      {"interval", int64_t{256}}});
  Settings usual;
  for (const Knob& knob : known) {
    if (all.has(knob.name)) usual.set(knob.name, all.at(knob.name));
  }
  std::vector<Workload> workloads;
  for (const NamedFormat& format : named_formats()) {
    if (!format.has_pool) continue;
    const auto add = [&](const char* name, const char* summary, const Settings& changes) {
      workloads.push_back({.name = name + format.name,
                           .summary = summary + format.name,
                           .family = "ordinary",
                           .knobs = usual.with(named_format(format.name, known)).with(changes),
                           .by_default = format.name.starts_with("pace")});
    };
    if (phase == Phase::prefill) {
      add("P1-", "8 sequences of 4,096 tokens, 16 key and 32 value heads, in ", {});
    } else {
      add("D1-", "128 sequences, of which an eighth flush, 16 key and 32 value heads, in ", {});
      add("D2-", "1 sequence, in ", {{"sequences", int64_t{1}}});
    }
  }
  return workloads;
}

}  // namespace assay::pace
