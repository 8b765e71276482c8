#include "assay/properties/stream/axes.h"

#include "assay/properties/stream/sizes.h"

namespace assay::delta {
namespace {

Settings short_axes(int64_t length) {
  return {{"lengths", Integers{length}}, {"key_dim", int64_t{16}}, {"value_dim", int64_t{16}},
          {"key_heads", int64_t{1}},     {"group", int64_t{1}},    {"updates", int64_t{1}},
          {"calls", int64_t{1}}};
}

void set_value_heads(Settings& knobs, int64_t heads, const Domain& domain) {
  constexpr int64_t kKeyHeadsOfModels = 16;
  for (int64_t choice = 0; choice <= heads; ++choice) {
    const int64_t group = choice > 0 ? choice : heads / kKeyHeadsOfModels;
    if (group == 0 || heads % group != 0 || !domain.allows("group", group) ||
        !domain.allows("key_heads", heads / group)) {
      continue;
    }
    knobs = knobs.with({{"key_heads", heads / group}, {"group", group}});
    return;
  }
}

void set_sequences(Settings& knobs, int64_t count, const Domain& /*domain*/) {
  const Integers pattern = knobs.integers("lengths");
  if (pattern.size() == 1) return knobs.set("repeats", count);
  Integers lengths(count);
  for (int64_t i = 0; i < count; ++i) lengths[i] = pattern[i % std::ssize(pattern)];
  knobs = knobs.with({{"lengths", lengths}, {"repeats", int64_t{1}}});
}

void set_tokens(Settings& knobs, int64_t tokens, const Domain& /*domain*/) {
  const PrefillSizes sizes(knobs);
  Integers lengths = with_total(differences(sizes.boundaries), tokens);
  if (!knobs.flag("packed")) {
    const int64_t count = tokens % sizes.sequences() == 0 ? sizes.sequences() : 1;
    lengths.assign(count, tokens / count);
  }
  knobs = knobs.with({{"lengths", lengths}, {"repeats", int64_t{1}}});
}

}  // namespace

Axis value_heads_axis() {
  return {.name = "value_heads",
          .symbol = "HV",
          .role = AxisRole::independent,
          .stretched = Integers{32, 64, 131},
          .prefers = short_axes(3),
          .set = set_value_heads};
}

std::vector<Axis> stream_axes(bool is_long) {
  using enum AxisRole;
  const Settings others = short_axes(is_long ? 67 : 1);
  Axis heads = value_heads_axis();
  heads.prefers = others;
  // Sequences come before tokens, whose `set` keeps their number.
  return {heads,
          {.name = "key_heads", .symbol = "H", .role = independent, .stretched = Integers{}},
          {.name = "key_dim", .symbol = "K", .stretched = Integers{192}, .prefers = others},
          {.name = "value_dim", .symbol = "V", .stretched = Integers{96}, .prefers = others},
          {.name = "updates", .symbol = "n", .stretched = Integers{4}, .prefers = others},
          {.name = "sequences",
           .symbol = "N",
           .role = independent,
           .stretched = Integers{131},
           .prefers = short_axes(is_long ? 3 : 1),
           .set = set_sequences},
          {.name = "tokens",
           .symbol = "T",
           .role = sequential,
           .stretched = Integers{is_long ? kPast16Bits : 16},
           .prefers = others,
           .set = set_tokens},
          {.name = "", .symbol = "T·n", .role = sequential, .factors = "T n"}};
}

std::vector<TensorSpec> stream_tensors(const Settings& gated) {
  return {
      {"q", "T H K"},
      {"k", "T·n H K"},
      {"v", "T·n HV V", Kind::activation},
      {"beta", "T·n HV"},
      {.name = "g", .axes = "T HV", .kind = Kind::log_gate, .dtype = DType::fp32, .when = gated}};
}

std::map<std::string, std::string> stream_roundings() {
  return {{"beta", "beta"}, {"normalised", "the normalised q and k"}};
}

double seconds_to_judge_stream(const Settings& knobs) {
  const PrefillSizes s(knobs);
  const auto state = static_cast<double>(s.key_dim * s.value_dim);
  const double per_row =
      1e-5 + 1.5e-7 * static_cast<double>(s.key_dim + s.value_dim) + 3e-9 * state;
  return static_cast<double>(s.value_heads()) *
         (static_cast<double>(s.tokens()) * static_cast<double>(s.updates) * per_row +
          static_cast<double>(s.sequences()) * (2e-5 + 1e-7 * state));
}

}  // namespace assay::delta
