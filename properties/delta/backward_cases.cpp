#include "assay/properties/delta/backward_cases.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "assay/core/parallel.h"
#include "assay/core/random.h"
#include "assay/properties/delta/swaps.h"
#include "assay/properties/stream/families.h"
#include "assay/properties/stream/inputs.h"
#include "assay/properties/stream/slices.h"
#include "assay/properties/stream/workloads.h"

namespace assay::delta {
namespace {

// Of an element of d_final_state, and of the sum of a channel of d_o, in an exact case.
constexpr double kLargestExact = 4;

// The family whose forward inputs this one has.
std::string forward_family(const std::string& family) {
  if (family == "uneven-upstream") return "ordinary";
  return family == "late-upstream" ? "slow-decay" : family;
}

class Upstream {
 public:
  Upstream(const Recipe& recipe, int64_t sequence, int64_t head)
      : family_(recipe.family),
        style_(style_of(forward_family(family_))),
        random_(Random(recipe.seed)["upstream"][sequence][head]),
        is_nan_(style_.nan_neighbours && sequence % 2 == 1) {}

  // Tokens must come in order.
  void of_output(int64_t token, std::vector<double>& row) {
    const Random random = random_["o"][token];
    fill(random, row);
    double factor = 1;
    if (family_ == "uneven-upstream") {
      factor = random["zero"].below(3) == 0 ? 0 : random["size"].log_uniform(1e-2, 10);
    }
    if (family_ == "late-upstream" && token < 150) factor = 0;
    for (double& x : row) x *= factor;
    if (style_.keys != Keys::swaps) return;
    used_.resize(row.size());
    for (int64_t i = 0; i < std::ssize(row); ++i) {
      const bool is_set = random["set"][i].below(16 + token) == 0 && used_[i]++ < kLargestExact;
      row[i] = is_set ? std::copysign(1.0, row[i]) : 0;
    }
  }

  void of_state(int64_t key_channel, std::vector<double>& row) const {
    fill(random_["state"][key_channel], row);
    if (style_.keys == Keys::swaps) {
      for (double& x : row) x = std::round(x);
    }
  }

 private:
  void fill(Random random, std::vector<double>& row) const {
    for (int64_t i = 0; i < std::ssize(row); ++i) row[i] = is_nan_ ? NAN : random[i].normal();
  }

  const std::string& family_;
  const Style& style_;
  Random random_;
  bool is_nan_;
  std::vector<double> used_;
};

}  // namespace

std::vector<Knob> backward_knobs() {
  std::vector<Knob> knobs = prefill_knobs();
  knobs.push_back({"d_final_state", {false, true}, {}, KnobCost::recompiles});
  return knobs;
}

std::vector<Settings> backward_variants() {
  std::vector<Settings> variants = prefill_variants();
  for (Settings& variant : variants) variant.set("d_final_state", true);
  return variants;
}

std::vector<Family> backward_families() {
  // Their answers would take the whole reference. `many-rows` still crosses 2³¹.
  const std::set<std::string> left_out{"huge-tokens", "huge-states"};
  // Each of these steps through a list that a round must finish.
  const std::set<std::string> kept_whole{"tails",   "head-sizes", "head-groups",
                                         "options", "updates",    "empty"};
  std::vector<Family> families;
  for (Family family : prefill_families()) {
    if (left_out.contains(family.name)) continue;
    // A case costs four times the forward pass's.
    if (!kept_whole.contains(family.name)) family.cases = (family.cases + 1) / 2;
    if (family.prefers.has("initial_state")) family.prefers.set("d_final_state", true);
    families.push_back(family);
  }
  families.push_back(repeated_sequences());
  families.push_back({.name = "uneven-upstream",
                      .summary = "rows of d_o that differ 1,000-fold in size, and a third are 0",
                      .cases = 3});
  families.push_back(
      {.name = "late-upstream",
       .summary = "d_o is 0 for 150 tokens, so their gradients come through the state",
       .cases = 2,
       .prefers = {{"initial_state", true}, {"d_final_state", true}},
       .sweeps = {{"lengths", {Integers{200}, Integers{130}}}}});
  return families;
}

std::vector<Workload> backward_workloads() {
  std::vector<Workload> workloads;
  for (const Workload& forward : prefill_workloads()) {
    if (forward.name != "P1" && forward.name != "P2" && forward.name != "P3") continue;
    for (const bool gate : {false, true}) {
      if (!gate && forward.name == "P1") continue;
      workloads.push_back(
          {.name = fmt::format("B{}{}", forward.name.back(), gate ? "-gated" : ""),
           .summary = "the backward pass of " + forward.name + (gate ? "" : ", with no gate"),
           .family = forward.family,
           .knobs = forward.knobs.with({{"gate", gate}, {"d_final_state", false}}),
           .equivalents = {{{"packed", false}}, {}}});
    }
  }
  return workloads;
}

Call generate_backward(const Recipe& recipe) {
  Call call =
      generate_prefill({recipe.op, forward_family(recipe.family), recipe.seed, recipe.knobs});
  const PrefillProblem p = problem_of(call);
  const bool has_state = recipe.knobs.flag("d_final_state");
  Tensor d_o(p.v.dtype(), p.output_shape());
  Tensor d_state(DType::fp32, has_state ? p.state_shape() : Shape{0});
  parallel_for(p.sequences() * p.value_heads, [&](int64_t index) {
    const int64_t sequence = index / p.value_heads;
    const int64_t head = index % p.value_heads;
    Upstream upstream(recipe, sequence, head);
    std::vector<double> row(p.value_dim);
    for (int64_t t = 0; t < p.length(sequence); ++t) {
      upstream.of_output(t, row);
      d_o.write(((p.boundaries[sequence] + t) * p.value_heads + head) * p.value_dim, row);
    }
    for (int64_t i = 0; has_state && i < p.key_dim; ++i) {
      upstream.of_state(i, row);
      d_state.write((index * p.key_dim + i) * p.value_dim, row);
    }
  });
  call.inputs["d_o"] = d_o;
  if (has_state) call.inputs["d_final_state"] = d_state;
  return call;
}

bool has_exact_gradients(const Call& call) {
  const PrefillProblem p = problem_of(call);
  if (p.scale != 1.0 || !solve_swaps(p)) return false;
  const auto is_small = [](double x) { return x == std::floor(x) && std::abs(x) <= kLargestExact; };
  const auto d_state = call.inputs.find("d_final_state");
  if (d_state != call.inputs.end() && !std::ranges::all_of(d_state->second.values(), is_small))
    return false;
  const std::vector<double> d_o = call.inputs.at("d_o").values();
  const int64_t channels = p.value_heads * p.value_dim;
  for (int64_t sequence = 0; sequence < p.sequences(); ++sequence) {
    std::vector<double> sums(channels);
    for (int64_t i = p.boundaries[sequence] * channels; i < p.boundaries[sequence + 1] * channels;
         ++i) {
      sums[i % channels] += std::abs(d_o[i]);
      if (!is_small(sums[i % channels])) return false;
    }
  }
  return true;
}

}  // namespace assay::delta
