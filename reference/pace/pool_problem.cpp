#include "assay/reference/pace/pool_problem.h"

#include <numeric>
#include <set>

#include "assay/core/error.h"
#include "assay/reference/input_checks.h"

namespace assay::pace {
namespace {

delta::PrefillProblem tokens_of(Phase phase, const TensorMap& inputs, const Settings& options) {
  std::vector<std::string> stream_inputs{"q", "k", "v", "beta", "g"};
  std::vector<std::string> stream_options{"scale", "l2norm"};
  std::vector<std::string> known_inputs = pool_tensor_names();
  std::vector<std::string> known_options = PoolFormat::option_names();
  known_inputs.insert(known_inputs.end(), {"wide", "slots"});
  if (phase == Phase::prefill) {
    stream_inputs.emplace_back("cu_seqlens");
    stream_options.emplace_back("dense");
    known_inputs.emplace_back("fresh");
    known_options.emplace_back("interval");
  }
  known_inputs.insert(known_inputs.begin(), stream_inputs.begin(), stream_inputs.end());
  known_options.insert(known_options.end(), stream_options.begin(), stream_options.end());
  require_known_names(inputs, known_inputs, options, known_options);

  TensorMap own_inputs;
  Settings own_options;
  for (const std::string& name : stream_inputs) {
    if (inputs.contains(name)) own_inputs[name] = inputs.at(name);
  }
  for (const std::string& name : stream_options) {
    if (options.has(name)) own_options.set(name, options.at(name));
  }
  delta::PrefillProblem problem(own_inputs, own_options);
  if (problem.updates != 1)
    reject("k has {} rows, but must have one for each of q's {}", problem.k.extent(0),
           problem.tokens);
  if (phase == Phase::decode) {
    problem.boundaries.resize(problem.tokens + 1);
    std::iota(problem.boundaries.begin(), problem.boundaries.end(), 0);
  }
  return problem;
}

void require_sound_counts(const Pool& pool, int64_t slot) {
  const PoolFormat& format = pool.format();
  for (int64_t head = 0; head < format.states.heads; ++head) {
    const int64_t held = pool.held(slot, head);
    if (held < 0 || held >= format.period) {
      reject("held is {} in head {} of slot {}, but must be below the period, {}", held, head, slot,
             format.period);
    }
    if (held != pool.held(slot, 0)) reject("held differs between the heads of slot {}", slot);
  }
}

}  // namespace

const std::vector<std::string>& pool_tensor_names() {
  static const std::vector<std::string> names{"codes",      "scales", "zero_points",  "keys",
                                              "key_scales", "values", "value_scales", "gates",
                                              "held",       "pool"};
  return names;
}

PoolProblem::PoolProblem(Phase of_phase, const TensorMap& inputs, const Settings& options,
                         const Settings& conventions)
    : phase(of_phase),
      tokens(tokens_of(phase, inputs, options)),
      format(PoolFormat::parse(inputs, options, tokens.key_heads, tokens.value_heads,
                               {tokens.key_dim, tokens.value_dim})),
      pool(Pool::find(format, inputs, is_packed(conventions))),
      fresh(tokens.sequences()) {
  if (options.has("interval")) interval = options.integer("interval");
  if (interval < 1) reject("interval is {}, and must be at least 1", interval);
  if (inputs.contains("fresh")) {
    const std::vector<double> flags = integer_list(inputs, "fresh", tokens.sequences(), "sequence");
    for (size_t i = 0; i < flags.size(); ++i) fresh[i] = flags[i] != 0;
  }
  std::set<int64_t> taken;
  for (const double number : integer_list(inputs, "slots", tokens.sequences(), "sequence")) {
    if (number < kNoSlot || number >= (pool ? static_cast<double>(pool->slots()) : 0x1p62))
      reject("slots holds {:.0f}, but the pool has {} slots", number, pool ? pool->slots() : 0);
    const int64_t slot = slots.emplace_back(static_cast<int64_t>(number));
    if (slot != kNoSlot && !taken.insert(slot).second) reject("slots holds {} twice", slot);
    if (pool && reads_slot(std::ssize(slots) - 1)) require_sound_counts(*pool, slot);
  }
}

const Pool& PoolProblem::given_pool() const {
  if (!pool) reject("the pool is missing: give codes and the rest, or pool with layout=packed");
  return *pool;
}

}  // namespace assay::pace
