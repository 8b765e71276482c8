#include "assay/properties/engine/smaller.h"

#include <algorithm>

#include "assay/core/error.h"
#include "assay/properties/engine/engine_families.h"
#include "assay/properties/engine/problem.h"

namespace assay {
namespace {

// Whether every input can lose some indices of this axis, and still mean the same.
bool can_slice(const Operation& operation, const Axis& axis) {
  const auto depends = [&](const Axis& other) {
    return other.follows || std::ranges::count(other.factors, axis.symbol) > 0;
  };
  const auto forbids = [&](const TensorSpec& spec) {
    if (spec.role == Role::output) return false;
    // Integers of no kind may be indices, which a slice would leave out of range.
    const DType type = spec.type_for(DType::fp32);
    return spec.bound == axis.symbol ||
           (spec.kind == Kind::given && !is_floating(type) && type != DType::boolean) ||
           (spec.kind == Kind::given && operation.own.amend &&
            std::ranges::count(spec.axes, axis.symbol) > 0) ||
           (spec.kind == Kind::unit_rows && spec.axes.back() == axis.symbol);
  };
  return !axis.is_derived() && operation.option(axis.name) == nullptr &&
         std::ranges::none_of(operation.axes, depends) &&
         std::ranges::none_of(operation.tensors, forbids);
}

Calls sliced(const Operation& operation, Call call, const std::string& symbol, int64_t begin,
             int64_t end) {
  for (const TensorSpec& spec : operation.tensors) {
    const auto input = call.inputs.find(spec.name);
    if (input == call.inputs.end() || input->second.shape().size() != spec.axes.size()) continue;
    for (size_t i = 0; i < spec.axes.size(); ++i) {
      if (spec.axes[i] == symbol) input->second = input->second.slice(i, begin, end);
    }
  }
  return {call};
}

// Each with one axis halved, in the order in which they are to be tried.
std::vector<Settings> halves_of(const Operation& operation, const Settings& knobs,
                                int64_t fewest_channels) {
  constexpr int64_t kFewestRows = 3;
  // With fewer, an operation on pairs of chunks might have no term left.
  constexpr int64_t kFewestTokens = 8;
  std::vector<Settings> halves;
  if (operation.packing) {
    Integers lengths = knobs.integers("lengths");
    for (int64_t& length : lengths) length /= 2;
    const bool has_chunks = std::ranges::any_of(
        operation.axes, [](const Axis& axis) { return axis.follows && axis.counts_rows(); });
    if (std::ranges::max(lengths) >= (has_chunks ? kFewestTokens : kFewestRows))
      halves.push_back(knobs.with({{"lengths", lengths}}));
  }
  std::vector<const Axis*> open;
  for (const Axis& axis : operation.axes) {
    if (is_open(operation, axis) && knobs.has(axis.name)) open.push_back(&axis);
  }
  std::ranges::stable_sort(open, std::greater{}, [&](const Axis* axis) {
    return std::pair(axis->counts_rows(), knobs.integer(axis->name));
  });
  for (const Axis* axis : open) {
    const int64_t half = knobs.integer(axis->name) / 2 / axis->multiple_of * axis->multiple_of;
    if (half >= std::max(axis->least, axis->counts_rows() ? kFewestRows : fewest_channels))
      halves.push_back(knobs.with({{axis->name, half}}));
  }
  return halves;
}

}  // namespace

std::vector<Settings> smaller_knobs(const Operation& operation, const Settings& knobs) {
  if (operation.own.smaller) return operation.own.smaller(knobs);
  std::vector<Settings> candidates;
  const Integers lengths = knobs.has("lengths") ? knobs.integers("lengths") : Integers{};
  const auto add = [&](const Integers& other) {
    candidates.push_back(knobs.with({{"lengths", other}}));
  };
  // Trying each of thousands alone would take all the time.
  constexpr size_t kMostListed = 16;
  if (lengths.size() > kMostListed) {
    add({lengths.begin(), lengths.begin() + std::ssize(lengths) / 2 + 1});
    return candidates;
  }
  for (size_t i = 0; i < lengths.size(); ++i) {
    Integers fewer = lengths;
    fewer.erase(fewer.begin() + static_cast<int64_t>(i));
    if (!fewer.empty()) add(fewer);
    for (const int64_t length : {lengths[i] / 2, lengths[i] - 1}) {
      Integers shorter = lengths;
      shorter[i] = length;
      if (length > 0) add(shorter);
    }
  }
  return candidates;
}

Cuts cuts_of(const Operation& operation, const Calls& calls) {
  const auto is_state = [](const TensorSpec& spec) { return spec.role == Role::in_out; };
  if (calls.size() > 1 && std::ranges::any_of(operation.tensors, is_state))
    return {[=] { return Calls(calls.begin(), calls.end() - 1); }};
  const Call& call = calls.front();
  if (operation.own.cuts) return operation.own.cuts(call);
  if (operation.own.describe) return {};
  const Problem problem = parse(operation, call);
  Cuts cuts;
  for (const Axis& axis : operation.axes) {
    if (!can_slice(operation, axis)) continue;
    const int64_t size = problem[axis.symbol];
    for (int64_t steps = (size - axis.least) / axis.multiple_of; steps > 0; steps /= 2) {
      const int64_t less = steps * axis.multiple_of;
      for (const int64_t begin : {int64_t{0}, less}) {
        cuts.emplace_back(std::bind_front(sliced, std::cref(operation), call, axis.symbol, begin,
                                          begin + size - less));
      }
    }
  }
  return cuts;
}

Settings lightened(const Operation& operation, Settings knobs, const Domain& domain,
                   double seconds) {
  const auto is_allowed = [&](const Settings& other) {
    try {
      return !domain.first_outside(operation.with_traits(other));
    } catch (const InputError&) {
      return false;
    }
  };
  if (operation.own.with_traits || !is_allowed(knobs)) return knobs;
  constexpr int64_t kTile = 128;
  constexpr int64_t kFewestChannels = 4;
  while (operation.seconds_to_judge(knobs) > seconds) {
    std::vector<Settings> halves = halves_of(operation, knobs, kTile);
    // A volume has too many channels to keep a tile of each. The longest keeps its edge.
    if (halves.empty() && operation.seconds_to_judge(knobs) > kMostSecondsPerCase) {
      halves = halves_of(operation, knobs, kFewestChannels);
      std::ranges::reverse(halves);
    }
    const auto half = std::ranges::find_if(halves, is_allowed);
    if (half == halves.end()) break;
    knobs = *half;
  }
  return knobs;
}

}  // namespace assay
