#include "assay/properties/engine/hard_values.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "assay/properties/engine/engine_families.h"
#include "assay/properties/engine/problem.h"
#include "assay/reference/input_checks.h"

namespace assay {
namespace {

// One row of an input, along its last axis.
struct Row {
  void multiply(double factor) const {
    for (double& x : values) x *= factor;
  }
  // `change` takes an element's value and its generator.
  void each(const auto& change) const {
    for (int64_t j = 0; j < std::ssize(values); ++j) values[j] = change(values[j], random[j]);
  }

  std::vector<double>& values;
  Random random;
  Random of_case;
  int64_t index;
  const TensorSpec& spec;
  DType dtype;
  int64_t bound;  // Of a label.
};

struct HardValues {
  const char* name;
  const char* summary;
  int cases;
  std::vector<Kind> kinds;  // The operation must have one of these.
  void (*change)(const Row&);
  std::vector<Kind> also{};  // What else it changes.
  bool by_default = true;
};

// The classes that no row masks. Whole tiles of any size lie on both sides.
std::pair<int64_t, int64_t> open_band(int64_t classes) {
  return {classes * 86 / 100, classes * 89 / 100 + 1};
}

void vary_amplitude(const Row& row) {
  const Random random = row.random["amplitude"];
  row.multiply(random.below(8) == 0 ? 0 : random["size"].log_uniform(1e-6, 10));
}

// Logits have a deviation of 2. Rows go further, since the sum of their squares must pass fp16.
void overflow(const Row& row) {
  const double most = row.spec.kind == Kind::logit ? 250 : 400;
  row.multiply(row.random["size"].log_uniform(20, most) / row.spec.scale);
}

void add_outliers(const Row& row) {
  row.each([&](double x, Random random) {
    const bool stands_out = random["outlier"].below(2 * std::ssize(row.values)) == 0;
    return stands_out ? std::copysign(random["size"].uniform(1000, 8000), x) : x;
  });
}

// A logit goes beyond where exp leaves fp32's range, and an activation keeps some bits of its own.
void add_offset(const Row& row) {
  const double of_activations = (row.dtype == DType::fp32 ? 3000 : 24) * row.spec.scale;
  row.each(
      [&](double x, Random) { return x + (row.spec.kind == Kind::logit ? 100 : of_activations); });
}

// Before the open band, after it, or on both sides.
void mask(const Row& row) {
  if (row.spec.kind == Kind::label) {
    const auto band = open_band(row.bound);
    return row.each([&](double label, Random random) {
      return label < 0 ? label
                       : static_cast<double>(band.first + random.below(band.second - band.first));
    });
  }
  const auto [begin, end] = open_band(std::ssize(row.values));
  for (int64_t j = 0; j < std::ssize(row.values); ++j) {
    if ((j < begin && row.index % 3 != 1) || (j >= end && row.index % 3 != 0))
      row.values[j] = -INFINITY;
  }
}

void ignore_labels(const Row& row) {
  const bool all = row.of_case["all"].below(2) == 0;
  row.each([&](double, Random random) {
    const bool is_ignored = all || random["ignored"].below(4) > 0;
    return static_cast<double>(is_ignored ? kIgnoredLabel : random.below(row.bound));
  });
}

void vary_parameters(const Row& row) {
  if (row.spec.kind == Kind::weight) return row.multiply(row.random["size"].log_uniform(1e-2, 4));
  row.each([&](double, Random random) {
    return random["zero"].below(8) == 0 ? 0 : row.spec.scale * random.normal();
  });
}

void repeat_rows(const Row& row) {
  const Random choice = row.of_case["rows"][row.spec.name][row.random.below(2)];
  for (int64_t j = 0; j < std::ssize(row.values); ++j) row.values[j] = choice[j].normal();
  const std::vector<double>& x = row.values;
  row.multiply(row.spec.scale / std::sqrt(std::inner_product(x.begin(), x.end(), x.begin(), 0.0)));
}

void reset_some(const Row& row) {
  row.each([](double, Random random) {
    return random["rare"].uniform() < 0.03 ? -300 : -0.02 * random.uniform();
  });
}

void push_to_ends(const Row& row) {
  row.each([&](double x, Random random) {
    const int64_t choice = random.below(3);
    return choice == 2 ? x : row.spec.centre + row.spec.scale * static_cast<double>(choice);
  });
}

template <int Hundredths>
void decay_up_to(const Row& row) {
  row.each([](double, Random random) { return -Hundredths * random.uniform() / 100; });
}

const std::vector<HardValues>& table() {
  using enum Kind;
  static const std::vector<HardValues> all{
      {"amplitudes",
       "rows from 1e-6 to 10 in size, and rows of zeros",
       6,
       {activation, logit},
       vary_amplitude},
      {"overflow",
       "values in the hundreds, whose exp leaves fp32's range both ways",
       3,
       {activation, logit},
       overflow},
      {"outliers",
       "single values in the thousands, whose squares leave fp16's range",
       3,
       {activation, logit},
       add_outliers},
      {"offset", "a large common offset", 4, {logit}, add_offset, {activation}},
      {"negative",
       "every logit far below 0, where padding wins",
       4,
       {logit},
       [](const Row& row) { row.each([](double x, Random) { return x - 110; }); }},
      {"masked", "logits with whole tiles of minus infinity", 3, {logit}, mask, {label}},
      {"ignored", "most labels are ignored, or all", 6, {label}, ignore_labels},
      {"parameters",
       "weights of many sizes, and gains of either sign or 0",
       3,
       {weight, gain},
       vary_parameters},
      {"repeated-rows", "two unit vectors, again and again", 3, {unit_rows}, repeat_rows},
      {"ends", "values of exactly 0, and fractions of 1", 3, {fraction, positive}, push_to_ends},
      {"slow-decay",
       "decay from 0.99 to 1, so that what is carried far matters",
       3,
       {log_gate},
       decay_up_to<1>},
      {"no-decay", "log gates of exactly 0", 2, {log_gate}, decay_up_to<0>},
      {"strong-decay",
       "log gates down to -20, so that a chunk's decay underflows",
       3,
       {log_gate},
       decay_up_to<2000>},
      {"resets", "single log gates of -300 among slow ones", 3, {log_gate}, reset_some},
      {"ties",
       "small whole numbers, many of them equal",
       4,
       {activation},
       [](const Row& row) {
         row.each([](double, Random random) { return static_cast<double>(random.below(3) - 1); });
       },
       {},
       false}};
  return all;
}

const HardValues* hard_values(const std::string& name) {
  const auto found = std::ranges::find(table(), name, &HardValues::name);
  return found == table().end() ? nullptr : &*found;
}

Family family_of(const HardValues& hard) {
  return {.name = hard.name,
          .summary = hard.summary,
          .cases = hard.cases,
          .follows = {{"dtype", as_words({"fp16", "bf16", "fp32"})}},
          .borrows_values = true};
}

// Null unless the family changes this kind of input.
RowChange hardening(const HardValues* hard, const Operation& operation, const Recipe& recipe,
                    const TensorSpec& spec, DType dtype) {
  if (hard == nullptr) return {};
  if (std::ranges::count(hard->kinds, spec.kind) + std::ranges::count(hard->also, spec.kind) == 0)
    return {};
  const int64_t bound = spec.bound.empty() ? 0 : sized(operation, recipe.knobs)[spec.bound];
  return [=, &spec, of_case = Random(recipe.seed)](std::vector<double>& values, Random random,
                                                   int64_t index) {
    hard->change({values, random, of_case, index, spec, dtype, bound});
  };
}

}  // namespace

std::vector<Family> hard_value_families(const Operation& operation) {
  std::vector<Family> families;
  for (const HardValues& hard : table()) {
    const auto subject =
        std::ranges::find_first_of(operation.tensors, hard.kinds, {}, &TensorSpec::kind);
    if (subject == operation.tensors.end() || !hard.by_default) continue;
    Family& family = families.emplace_back(family_of(hard));
    family.needs = subject->when;
    if (subject->kind == Kind::log_gate) family.prefers = with_rows(operation, 150);
    if (hard.change != mask) continue;
    family.prefers = with_rows(operation, 6);
    family.has_properties = false;
    const Axis* classes = operation.axis_of_symbol(subject->axes.back());
    if (classes != nullptr && is_open(operation, *classes))
      family.follows.emplace_back(classes->name, as_values({300, 2051, 40000}));
  }
  return families;
}

Family offset_family() { return family_of(*hard_values("offset")); }
Family ties_family() { return family_of(*hard_values("ties")); }

Calls hardened_calls(const Operation& operation, const Recipe& recipe) {
  const Family* family = operation.family(recipe.family);
  const bool borrows = family != nullptr && family->borrows_values;
  const auto change_of = std::bind_front(hardening, borrows ? hard_values(recipe.family) : nullptr,
                                         std::cref(operation), std::cref(recipe));
  if (!operation.own.generate) return {draw_call(operation, recipe, change_of)};
  Recipe base = recipe;
  if (borrows) base.family = operation.families.front().name;
  Calls calls = operation.own.generate(base);
  for (int64_t index = 0; index < std::ssize(calls); ++index) {
    for (auto& [input, values] : calls[index].inputs) {
      const RowChange change = change_of(*operation.tensor(input), values.dtype());
      if (!change) continue;
      values = values.clone();
      change_rows(values, Random(recipe.seed)[recipe.family][index][input], change);
    }
  }
  return calls;
}

}  // namespace assay
