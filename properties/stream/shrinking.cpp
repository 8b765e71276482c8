#include "assay/properties/stream/shrinking.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "assay/properties/stream/sizes.h"
#include "assay/properties/stream/slices.h"

namespace assay::delta {
namespace {

using Cuts = std::vector<std::function<Calls()>>;

// Lengths below `length`, shortest first. Faults tend to begin just past a power of two.
std::set<int64_t> shorter_than(int64_t length) {
  std::set<int64_t> lengths{1, 2, 3, length / 2, length * 3 / 4, length * 7 / 8, length - 1};
  for (int64_t power = 16; power < length; power *= 2) lengths.insert({power, power + 1});
  std::erase_if(lengths, [&](int64_t other) { return other < 1 || other >= length; });
  return lengths;
}

Integers count_from(int64_t first, int64_t count) {
  Integers values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

void cut_heads(const Call& call, const PrefillProblem& problem, Cuts& cuts) {
  const int64_t heads = problem.key_heads;
  const int64_t group = problem.value_heads / heads;
  const auto keep = [&](int64_t first, int64_t count, int64_t member, int64_t members) {
    Integers value_heads;
    for (const int64_t head : count_from(first, count)) {
      for (const int64_t i : count_from(member, members)) value_heads.push_back(head * group + i);
    }
    cuts.emplace_back(
        [=] { return Calls{select_heads(call, count_from(first, count), value_heads)}; });
  };
  if (heads > 1) {
    keep(0, heads / 2, 0, group);
    keep(heads / 2, heads - heads / 2, 0, group);
  }
  if (group > 1) {
    keep(0, heads, 0, group / 2);
    keep(0, heads, group / 2, group - group / 2);
  }
}

void cut_tokens(const Call& call, const PrefillProblem& problem, Cuts& cuts) {
  const auto keep = [&](const std::vector<Piece>& pieces) {
    cuts.emplace_back([=] { return Calls{select_pieces(call, pieces)}; });
  };
  const auto start = [](int64_t) { return int64_t{0}; };
  const std::vector<Piece> whole = pieces_of(problem, start, std::identity{});
  if (whole.size() > 1) {
    keep({whole.begin(), whole.begin() + problem.sequences() / 2});
    keep({whole.begin() + problem.sequences() / 2, whole.end()});
  }
  for (const int64_t limit : shorter_than(std::ranges::max(differences(problem.boundaries)))) {
    keep(pieces_of(problem, start, [&](int64_t length) { return std::min(length, limit); }));
  }
}

}  // namespace

std::vector<Settings> smaller_prefills(const Settings& knobs) {
  std::vector<Settings> candidates;
  for (const int64_t repeats : shorter_than(knobs.integer("repeats"))) {
    candidates.push_back(knobs.with({{"repeats", repeats}}));
  }
  const auto with_lengths = [&](const Integers& lengths) {
    candidates.push_back(knobs.with({{"lengths", lengths}}));
  };
  const Integers& lengths = knobs.integers("lengths");
  if (lengths.size() > 1) {
    for (const int64_t length : lengths) with_lengths({length});
    for (int64_t i = std::ssize(lengths) - 1; i >= 0; --i) {
      Integers fewer = lengths;
      fewer.erase(fewer.begin() + i);
      with_lengths(fewer);
    }
  }
  for (size_t i = 0; i < lengths.size(); ++i) {
    for (const int64_t length : shorter_than(lengths[i])) {
      Integers shorter = lengths;
      shorter[i] = length;
      with_lengths(shorter);
    }
  }
  // One at a time, they would leave the domain of a kernel that needs K = V.
  const int64_t key_dim = knobs.integer("key_dim");
  for (const int64_t size : {16, 64}) {
    if (size >= key_dim || key_dim != knobs.integer("value_dim")) break;
    candidates.push_back(knobs.with({{"key_dim", size}, {"value_dim", size}}));
  }
  return candidates;
}

Cuts prefill_cuts(const Call& call) {
  // A cut case has no recipe, and one this large could not be stored without.
  constexpr int64_t kMostElements = 1 << 26;
  const PrefillProblem problem = problem_of(call);
  Cuts cuts;
  if (problem.v.size() + element_count(problem.state_shape()) <= kMostElements) {
    cut_heads(call, problem, cuts);
    cut_tokens(call, problem, cuts);
  }
  return cuts;
}

}  // namespace assay::delta
