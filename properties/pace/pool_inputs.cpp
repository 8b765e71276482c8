#include <algorithm>
#include <cmath>
#include <numeric>

#include "assay/core/error.h"
#include "assay/core/parallel.h"
#include "assay/core/random.h"
#include "assay/properties/pace/pool_cases.h"
#include "assay/properties/stream/families.h"
#include "assay/properties/stream/inputs.h"
#include "assay/properties/stream/sizes.h"
#include "assay/properties/stream/slices.h"
#include "assay/reference/pace/schedule.h"

namespace assay::pace {
namespace {

constexpr int64_t kSpareSlots = 3;
constexpr int64_t kMostCalls = 64;
// The scale of every group in the family exact-rounding.
constexpr int64_t kExactStep = 4;

std::vector<float> row_of(const Tensor& tensor, int64_t row, int64_t head) {
  std::vector<double> x(element_count({tensor.shape().begin() + 2, tensor.shape().end()}));
  tensor.read((row * tensor.extent(1) + head) * std::ssize(x), x);
  return {x.begin(), x.end()};
}

// Every sequence's tokens for all calls, after `period` more that its buffer is made from.
Call whole_stream(Phase phase, const Recipe& recipe) {
  const Settings knobs = stream_knobs(phase, recipe.knobs);
  Integers lengths = knobs.integers("lengths");
  for (int64_t& length : lengths)
    length = knobs.integer("period") + length * knobs.integer("calls");
  const bool is_borrowed =
      std::ranges::count(delta::prefill_families(), recipe.family, &Family::name) > 0 &&
      recipe.family != "many-sequences";
  Call call =
      delta::generate_prefill({recipe.op, is_borrowed ? recipe.family : "ordinary", recipe.seed,
                               knobs.with({{"lengths", lengths}, {"initial_state", true}})});
  const std::map<std::string, double> amplitudes{{"tiny-values", 2e-6}, {"huge-values", 1e7}};
  for (const char* name : {"v", "initial_state"}) {
    if (amplitudes.contains(recipe.family))
      call.inputs[name] = delta::scaled(call.inputs[name], amplitudes.at(recipe.family));
  }
  if (recipe.family == "one-sided") {
    Tensor& states = call.inputs["initial_state"];
    for (int64_t i = 0; i < states.size(); ++i) states.set(i, states.get(i) + 30);
  }
  return call;
}

// Sequence 0 stays zero throughout. The others have a zero key in every third token.
void make_empty(const delta::PrefillProblem& stream, Call& call) {
  const auto clear = [](std::vector<double>& row) { std::ranges::fill(row, 0); };
  call.inputs["v"] = delta::with_rows_changed(stream.v, 0, stream.length(0), clear);
  call.inputs["initial_state"] = Tensor(DType::fp32, stream.state_shape());
  const std::vector<double> zeros(stream.key_heads * stream.key_dim);
  for (int64_t token = 0; token < stream.tokens; token += 3)
    call.inputs["k"].write(token * std::ssize(zeros), zeros);
}

// Each token overwrites one row with integers that are no ties, and reads another. The first two
// rows of every group are never touched, and hold the ends of its range.
void make_exact(Random random, const delta::PrefillProblem& p, const StateFormat& format,
                Call& call) {
  const int64_t group = format.quantizer.group;
  if (group < 4 || format.quantizer.axis != Axis::key)
    reject("exact-rounding needs groups of at least 4 along the key axis");
  for (const char* name : {"q", "k"}) {
    Tensor& rows = call.inputs[name] = Tensor(p.q.dtype(), p.q.shape());
    for (int64_t i = 0; i < p.tokens * p.key_heads; ++i) {
      const Random own = random[name][i];
      rows.set(
          i * p.key_dim + own.below(p.key_dim / group) * group + 2 + own["row"].below(group - 2),
          1);
    }
  }
  const int64_t steps = std::min(6, (1 << (format.quantizer.bits - 1)) - 1);
  for (int64_t i = 0; i < p.v.size(); ++i) {
    const Random own = random["v"][i];
    const int64_t nearest = own.below(2 * steps - 1) - (steps - 1);
    call.inputs["v"].set(i, static_cast<double>(kExactStep * nearest + own["off"].below(3) - 1));
  }
  call.inputs["beta"].write(0, std::vector<double>(p.beta.size(), 1));
  if (p.g) call.inputs["g"] = Tensor(DType::fp32, p.g->shape());
  Tensor& states = call.inputs["initial_state"] = Tensor(DType::fp32, p.state_shape());
  for (int64_t row = 0; row < states.size() / p.value_dim; row += group) {
    const Quantizer q = format.of_head(row / p.key_dim % p.value_heads);
    const int64_t top = (1 << (q.bits - 1)) - 1;
    const int64_t bottom = q.grid == Grid::affine ? -top - 1 : -top;
    states.write(row * p.value_dim,
                 std::vector<double>(p.value_dim, static_cast<double>(kExactStep * top)));
    states.write((row + 1) * p.value_dim,
                 std::vector<double>(p.value_dim, static_cast<double>(kExactStep * bottom)));
  }
}

class SlotPlan {
 public:
  SlotPlan(Phase phase, const Recipe& recipe, const PoolFormat& format)
      : recipe_(recipe), knobs_(recipe.knobs), format_(format), order_(pool_slots(phase, knobs_)) {
    std::iota(order_.begin(), order_.end(), 0);
    for (int64_t i = 1; knobs_.flag("scattered") && i < std::ssize(order_); ++i)
      std::swap(order_[i], order_[Random(recipe.seed)["slots"][i].below(i + 1)]);
  }

  TensorMap pool(const delta::PrefillProblem& stream) const {
    Pool pool(format_, zeros_of(Pool::types(format_, std::ssize(order_), false)));
    const int64_t heads = stream.value_heads;
    parallel_for(std::ssize(order_) * heads, [&](int64_t index) {
      const int64_t owner = index / heads;
      const bool is_read = owner < stream.sequences() && !is_fresh(owner, 0);
      Record record = record_of(stream, owner % stream.sequences(), index % heads);
      // What a kernel must not read would spoil its results.
      for (int64_t i = is_read ? held(owner) : 0; i < format_.period; ++i)
        poison(record.entries[i]);
      if (!is_read) std::ranges::fill(record.state.scales, NAN);
      pool.write(order_[owner], index % heads, record);
      pool.set_held(order_[owner], index % heads, is_read ? held(owner) : format_.period + 5);
    });
    return pool.tensors();
  }

  void add_to(Call& call, int64_t sequences, int64_t index) const {
    Tensor slots(parse_dtype(knobs_.text("index_type")), {sequences});
    Tensor fresh(DType::boolean, {sequences});
    const std::string& padding = knobs_.text("padding");
    for (int64_t i = 0; i < sequences; ++i) {
      const bool is_padding = padding == "all" || (padding == "some" && i % 3 == 1);
      slots.set(i, static_cast<double>(is_padding ? PoolProblem::kNoSlot : order_[i]));
      fresh.set(i, is_fresh(i, index) ? 1 : 0);
    }
    call.inputs["slots"] = slots;
    if (knobs_.has("fresh") && knobs_.flag("fresh")) call.inputs["fresh"] = fresh;
  }

 private:
  bool is_fresh(int64_t sequence, int64_t call) const {
    return knobs_.has("fresh") && knobs_.flag("fresh") && (sequence + call) % 2 == 0;
  }

  // The first sequence is about to flush, and a large batch covers every phase evenly.
  int64_t held(int64_t sequence) const {
    if (knobs_.text("phases") == "empty" || recipe_.family == "exact-rounding") return 0;
    const int64_t period = format_.period;
    return period - 1 - sequence * (period % 3 == 0 ? 1 : 3) % period;
  }

  Record record_of(const delta::PrefillProblem& p, int64_t sequence, int64_t head) const {
    Record record{format_.states.quantize(row_of(*p.initial_state, sequence, head), head), {}};
    float gate = 0;
    for (int64_t i = 0; i < format_.period; ++i) {
      const int64_t token = p.boundaries[sequence] + i;
      RoundedVector key = round_vector(row_of(p.k, token, p.key_head(head)), format_.key_bits);
      if (format_.key_bits != kBf16Bits) key.scale = scale_for_length(key.codes, 1);
      gate += static_cast<float>(std::max(p.log_gate(token, head), kLowestGate));
      record.entries.push_back(
          {key, round_vector(row_of(p.v, token, head), format_.value_bits), gate});
    }
    return record;
  }

  void poison(Entry& entry) const {
    entry.gate = entry.key.scale = entry.value.scale = NAN;
    if (format_.key_bits == kBf16Bits) std::ranges::fill(entry.key.codes, NAN);
    if (format_.value_bits == kBf16Bits) std::ranges::fill(entry.value.codes, NAN);
  }

  const Recipe& recipe_;
  const Settings& knobs_;
  const PoolFormat& format_;
  Integers order_;
};

}  // namespace

Settings stream_knobs(Phase phase, const Settings& knobs) {
  Settings usual =
      knobs.with({{"updates", int64_t{1}}, {"initial_state", false}, {"repeats", int64_t{1}}});
  if (phase == Phase::prefill) return usual;
  return usual.with(
      {{"lengths", Integers{1}}, {"repeats", knobs.at("sequences")}, {"packed", true}});
}

PoolFormat pool_format_of(Phase phase, const Settings& knobs) {
  if (knobs.integer("calls") < 1 || knobs.integer("calls") > kMostCalls)
    reject("calls must be from 1 to {}", kMostCalls);
  const delta::PrefillSizes s(stream_knobs(phase, knobs));
  if (s.value_heads() > 1 << 16 || knobs.text("wide") == "rows")
    reject("a pool has up to 65,536 whole heads");
  TensorMap inputs;
  add_wide(knobs, s.value_heads(), s.key_dim, 0, inputs);
  return PoolFormat::parse(inputs, format_options(knobs, PoolFormat::option_names()), s.key_heads,
                           s.value_heads(), {s.key_dim, s.value_dim});
}

int64_t pool_slots(Phase phase, const Settings& knobs) {
  return delta::PrefillSizes(stream_knobs(phase, knobs)).sequences() +
         (knobs.flag("scattered") ? kSpareSlots : 0);
}

Call without_pool(Call call) {
  for (const std::string& name : pool_tensor_names()) call.inputs.erase(name);
  return call;
}

Call stream_part(const Call& call) {
  Call stream = without_pool(call);
  stream.inputs.erase("wide");
  return stream;
}

Calls generate_pool_calls(Phase phase, const Recipe& recipe) {
  const int64_t period = pool_format_of(phase, recipe.knobs).period;
  Call whole = whole_stream(phase, recipe);
  const delta::PrefillProblem stream = delta::problem_of(whole);
  Call shared{.options = format_options(recipe.knobs, PoolFormat::option_names())};
  if (phase == Phase::prefill) shared.options.set("interval", recipe.knobs.at("interval"));
  add_wide(recipe.knobs, stream.value_heads, stream.key_dim, recipe.seed, shared.inputs);
  const PoolFormat format =
      PoolFormat::parse(shared.inputs, shared.options, stream.key_heads, stream.value_heads,
                        {stream.key_dim, stream.value_dim});
  if (recipe.family == "empty-state") make_empty(stream, whole);
  if (recipe.family == "exact-rounding")
    make_exact(Random(recipe.seed), stream, format.states, whole);

  const SlotPlan plan(phase, recipe, format);
  TensorMap pool = plan.pool(delta::problem_of(whole));
  whole.inputs.erase("initial_state");
  const int64_t count = recipe.knobs.integer("calls");
  Calls calls;
  for (int64_t index = 0; index < count; ++index) {
    const auto boundary = [&](int64_t before) {
      return [=](int64_t length) { return period + (length - period) / count * before; };
    };
    Call& call = calls.emplace_back(delta::select_pieces(
        whole, stream, delta::pieces_of(stream, boundary(index), boundary(index + 1))));
    if (phase == Phase::decode) call.inputs.erase("cu_seqlens");
    call.inputs.insert(shared.inputs.begin(), shared.inputs.end());
    call.options = call.options.with(shared.options);
    plan.add_to(call, stream.sequences(), index);
  }
  calls.front().inputs.merge(pool);
  return calls;
}

}  // namespace assay::pace
