#include "assay/properties/delta/decode_inputs.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "assay/core/error.h"
#include "assay/core/random.h"
#include "assay/properties/delta/decode_families.h"
#include "assay/properties/delta/layer_inputs.h"
#include "assay/properties/stream/inputs.h"
#include "assay/properties/stream/sizes.h"
#include "assay/properties/stream/slices.h"
#include "assay/reference/delta/decode_problem.h"

namespace assay::delta {
namespace {

constexpr int64_t kSpareSlots = 3;

// One for each sequence, or with speculation for each token.
int64_t owned_slots(const Settings& knobs) {
  const PrefillSizes sizes(knobs);
  return knobs.flag("speculative") ? sizes.tokens() : sizes.sequences();
}

Call whole_prefill(const Recipe& recipe) {
  Integers lengths = recipe.knobs.integers("lengths");
  for (int64_t& length : lengths) length *= recipe.knobs.integer("calls");
  return generate_prefill({recipe.op, value_family(recipe.family), recipe.seed,
                           recipe.knobs.with({{"lengths", lengths}, {"initial_state", true}})});
}

// Replaces beta and g.
void make_gates_raw(const Recipe& recipe, Call& call) {
  const Random random = Random(recipe.seed)["raw gates"];
  const bool extreme = recipe.family == "raw-gates";
  const auto drawn = [&](const char* name, DType dtype, const Shape& shape) {
    Tensor tensor(dtype, shape);
    for (int64_t i = 0; i < tensor.size(); ++i) {
      const Random own = random[name][i % shape[1]][i / shape[1]];
      constexpr std::array kOffsets{0, 0, 0, 25, -25, 100, 100, -100};
      tensor.set(i, own.normal() + (extreme ? kOffsets.at(own["far"].below(kOffsets.size())) : 0));
    }
    return tensor;
  };
  const Tensor beta = call.inputs.at("beta");
  const int64_t heads = beta.extent(1);
  call.inputs["b"] = drawn("b", beta.dtype(), beta.shape());
  call.inputs["a"] = drawn("a", beta.dtype(), {call.inputs.at("q").extent(0), heads});
  add_gate_parameters(random, heads, extreme, call);
  call.inputs.erase("beta");
  call.inputs.erase("g");
  if (recipe.knobs.flag("double_beta")) call.options.set("double_beta", true);
}

class SlotPlan {
 public:
  explicit SlotPlan(const Recipe& recipe)
      : knobs_(recipe.knobs),
        sizes_(knobs_),
        random_(Random(recipe.seed)["slots"]),
        order_(pool_slots(knobs_)) {
    std::iota(order_.begin(), order_.end(), 0);
    for (int64_t i = 1; knobs_.flag("scattered") && i < std::ssize(order_); ++i) {
      std::swap(order_[i], order_[random_[i].below(i + 1)]);
    }
  }

  // Slots that nobody starts from are dirty, and those of fresh sequences hold NaN.
  Tensor pool(const Tensor& states) const {
    Shape shape = states.shape();
    shape[0] = std::ssize(order_);
    Tensor pool(parse_dtype(knobs_.text("pool_type")), shape);
    std::vector<double> state(contiguous_strides(shape).front());
    std::vector<bool> is_set(order_.size());
    for (int64_t sequence = 0; sequence < sizes_.sequences(); ++sequence) {
      states.read(sequence * std::ssize(state), state);
      if (is_fresh(sequence, 0)) std::ranges::fill(state, NAN);
      pool.write(start(sequence, 0) * std::ssize(state), state);
      is_set[start(sequence, 0)] = true;
    }
    for (int64_t slot = 0; slot < shape[0]; ++slot) {
      if (is_set[slot]) continue;
      for (int64_t i = 0; i < std::ssize(state); ++i)
        state[i] = static_cast<double>((slot + i) % 13 - 6);
      pool.write(slot * std::ssize(state), state);
    }
    return pool;
  }

  void add_to(Call& call, int64_t index) const {
    const DType type = parse_dtype(knobs_.text("index_type"));
    Tensor slots(type, {sizes_.sequences()});
    Tensor fresh(DType::boolean, {sizes_.sequences()});
    Tensor token_slots(type, {sizes_.tokens()});
    for (int64_t sequence = 0; sequence < sizes_.sequences(); ++sequence) {
      const auto unless_padding = [&](int64_t slot) {
        return static_cast<double>(is_padding(sequence) ? DecodeProblem::kNoSlot : slot);
      };
      slots.set(sequence, unless_padding(start(sequence, index)));
      fresh.set(sequence, is_fresh(sequence, index) ? 1 : 0);
      for (int64_t t = 0; knobs_.flag("speculative") && t < sizes_.length(sequence); ++t) {
        const int64_t token = sizes_.boundaries[sequence] + t;
        token_slots.set(token, unless_padding(order_[token]));
      }
    }
    call.inputs["slots"] = slots;
    if (knobs_.flag("fresh")) call.inputs["fresh"] = fresh;
    if (knobs_.flag("speculative")) call.inputs["token_slots"] = token_slots;
  }

 private:
  bool is_padding(int64_t sequence) const {
    return knobs_.text("padding") == "all" ||
           (knobs_.text("padding") == "some" && sequence % 3 == 1);
  }
  bool is_fresh(int64_t sequence, int64_t call) const {
    return knobs_.flag("fresh") && (sequence + 2 * call) % 3 == 0;
  }
  // With speculation, the accepted count moves on with each sequence and each call.
  int64_t start(int64_t sequence, int64_t call) const {
    if (!knobs_.flag("speculative")) return order_[sequence];
    const int64_t length = sizes_.length(sequence);
    return order_[sizes_.boundaries[sequence] +
                  (random_["accepted"].below(length) + sequence + call) % length];
  }

  const Settings& knobs_;
  PrefillSizes sizes_;
  Random random_;
  Integers order_;
};

}  // namespace

int64_t pool_slots(const Settings& knobs) {
  for (const int64_t length : knobs.integers("lengths")) {
    if (length < 1 || length > kMostDecodeTokens)
      reject("a sequence has 1 to {} tokens, not {}", kMostDecodeTokens, length);
  }
  constexpr int64_t kMostCalls = 64;
  if (knobs.integer("calls") < 1 || knobs.integer("calls") > kMostCalls)
    reject("calls must be from 1 to {}", kMostCalls);
  return owned_slots(knobs) + (knobs.flag("scattered") ? kSpareSlots : 0);
}

Calls generate_decode(const Recipe& recipe) {
  const SlotPlan plan(recipe);
  const PrefillSizes sizes(recipe.knobs);
  const int64_t count = recipe.knobs.integer("calls");
  Call whole = whole_prefill(recipe);
  const PrefillProblem stream = problem_of(whole);
  const Tensor pool = plan.pool(whole.inputs.at("initial_state"));
  whole.inputs.erase("initial_state");
  if (recipe.knobs.flag("raw_gates")) make_gates_raw(recipe, whole);

  Calls calls;
  for (int64_t index = 0; index < count; ++index) {
    Call& call = calls.emplace_back(
        select_pieces(whole, stream,
                      pieces_of(
                          stream, [&](int64_t length) { return length / count * index; },
                          [&](int64_t length) { return length / count * (index + 1); })));
    plan.add_to(call, index);
    if (recipe.knobs.flag("packed")) continue;
    call.inputs.erase("cu_seqlens");
    call.options.erase("dense");
    if (sizes.length(0) == 1) continue;
    call.inputs["cu_seqlens"] = Tensor(call.inputs.at("slots").dtype(), {sizes.sequences() + 1},
                                       {sizes.boundaries.begin(), sizes.boundaries.end()});
    call.options.set("dense", true);
  }
  calls.front().inputs["pool"] = pool;
  return calls;
}

}  // namespace assay::delta
