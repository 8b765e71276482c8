// S_m with fewer than m − 1 updates a token.
//
// A block of r = ⌈(m − 1)/n⌉ tokens has room for the swaps of one permutation. So one layer counts
// positions modulo 2r, the next holds the last 2r symbols, and the last applies each block's
// product during the block after it. The decoder supplies what the state still lacks.
#include <algorithm>
#include <cmath>

#include "assay/core/error.h"
#include "assay/reference/delta/theory/constructions.h"

namespace assay::delta {
namespace {

// What a step applies, and what is left for the decoder.
struct Entry {
  Step step;
  Permutation rest;
};

class Deep {
 public:
  Deep(const Group& group, int64_t updates)
      : group_(group),
        updates_(updates),
        block_((group.degree() - 2) / updates + 1),
        product_(swap_reflections(group, SwapKeys::unit)) {}

  int64_t period() const { return 2 * block_; }

  Integers run(const Integers& word, const Solver& solve) const {
    const Integers positions = count(std::ssize(word), solve);
    const std::vector<Integers> windows = hold(word, positions, solve);
    std::vector<Step> steps;
    std::vector<Permutation> rests;
    for (size_t t = 0; t < word.size(); ++t) {
      const Entry entry = look_up(positions[t], windows[t]);
      steps.push_back(entry.step);
      rests.push_back(entry.rest);
    }
    Integers answers = product_.decode(steps, solve);
    for (size_t t = 0; t < word.size(); ++t) {
      if (answers[t] >= 0)
        answers[t] = group_.number_of(compose(rests[t], group_.element(answers[t])));
    }
    return answers;
  }

 private:
  // Each token's position modulo the period.
  Integers count(int64_t tokens, const Solver& solve) const {
    const Integers ones(tokens, 1);
    Integers counts = updates_ > 1 ? cyclic_rotations(period()).run(ones, solve)
                                   : count_by_mirrors(parity().run(ones, solve), solve);
    for (int64_t& count : counts) count = (count + period() - 1) % period();
    return counts;
  }

  // Two mirrors in turn pass through `period` different maps.
  Integers count_by_mirrors(const Integers& parities, const Solver& solve) const {
    const std::vector<Update> mirrors = plane_rotation(1, block_).updates;
    std::vector<Step> maps(period());
    for (int64_t count = 1; count < period(); ++count) {
      maps[count] = maps[count - 1];
      maps[count].updates.push_back(mirrors[(count - 1) % 2]);
    }
    std::vector<Step> steps;
    steps.reserve(parities.size());
    for (const int64_t odd : parities) steps.push_back({{mirrors[odd == 1 ? 0 : 1]}});
    return Reflections(maps, 2).decode(steps, solve);
  }

  // A symbol overwrites its position's row, in that position's column. One query reads them all.
  std::vector<Integers> hold(const Integers& word, const Integers& positions,
                             const Solver& solve) const {
    Program program{Points(period(), Point(period())), Point(period(), 1)};
    for (size_t t = 0; t < word.size(); ++t) {
      const int64_t position = std::max<int64_t>(positions[t], 0);
      Update write{unit_vector(period(), position), 1, Point(period())};
      write.value[position] = static_cast<double>(word[t]);
      program.steps.push_back({{write}});
    }
    std::vector<Integers> windows;
    for (const Point& output : solve(program).outputs) {
      Integers& window = windows.emplace_back();
      for (const double x : output) {
        window.push_back(x > 0 && x < static_cast<double>(group_.order()) - 0.5 ? std::lround(x)
                                                                                : 0);
      }
    }
    return windows;
  }

  // The whole table has period · (m!)^period entries, so each is worked out when it is wanted.
  Entry look_up(int64_t position, const Integers& window) const {
    const int64_t offset = std::max<int64_t>(position, 0) % block_;
    const int64_t current = position < block_ ? 0 : block_;
    const auto product_of = [&](int64_t first, int64_t count) {
      const auto begin = window.begin() + first;
      return group_.element(group_.running_products({begin, begin + count}).back());
    };
    const std::vector<Swap> swaps = swaps_of(product_of(block_ - current, block_));
    Entry entry{.step = {}, .rest = group_.element(0)};
    for (int64_t i = offset * updates_; i < std::ssize(swaps); ++i) {
      if (i < (offset + 1) * updates_) {
        entry.step.updates.push_back(swap_update(group_.degree(), swaps[i]));
      } else {
        entry.rest = then_swap(entry.rest, swaps[i]);
      }
    }
    entry.rest = compose(product_of(current, offset + 1), entry.rest);
    return entry;
  }

  Group group_;
  int64_t updates_;
  int64_t block_;
  Reflections product_;
};

}  // namespace

Construction by_depth(int64_t degree, int64_t updates) {
  if (updates < 1) reject("updates must be at least 1, not {}", updates);
  const Group group(fmt::format("S{}", degree));
  const Deep deep(group, updates);
  return {.symbols = group.order(),
          .updates = updates,
          .size = std::max(degree, deep.period()),
          .answers = std::bind_front(&Group::running_products, group),
          .run = std::bind_front(&Deep::run, deep)};
}

}  // namespace assay::delta
