// A group that acts by orthogonal maps takes one layer: each map is a product of reflections.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <set>
#include <utility>

#include "assay/core/random.h"
#include "assay/reference/delta/theory/constructions.h"

namespace assay::delta {
namespace {

constexpr double kNegligible = 1e-9;

Point reflected(Point x, const Update& update) {
  const double along = update.beta * dot(update.key, x);
  for (size_t i = 0; i < x.size(); ++i) x[i] -= along * update.key[i];
  return x;
}

Point applied(const Step& step, Point x) {
  for (const Update& update : step.updates) x = reflected(x, update);
  return x;
}

Point normalised(Point x) {
  const double length = std::sqrt(dot(x, x));
  for (double& element : x) element /= length;
  return x;
}

// The same map of space in the fewest reflections. Each takes one axis's image back to the axis.
Step shortened(Step step) {
  Step shortest;
  for (const Point& axis : identity_matrix(3)) {
    Point key = applied(step, axis);
    std::ranges::transform(key, axis, key.begin(), std::minus{});
    if (dot(key, key) < kNegligible) continue;
    step.updates.push_back({normalised(key)});
    shortest.updates.insert(shortest.updates.begin(), step.updates.back());
  }
  return shortest;
}

// Sᵀq, where S is the map: its reflections in the opposite order.
Points images_of(const std::vector<Step>& steps, const Point& query) {
  Points images;
  for (Step step : steps) {
    std::ranges::reverse(step.updates);
    images.push_back(applied(step, query));
  }
  return images;
}

// Of some random queries, the one that the maps take furthest from itself. In a group, that
// is the least distance between any two images.
Point telling_query(const std::vector<Step>& steps, int64_t size) {
  constexpr int64_t kCandidates = 256;
  Point best;
  double least_agreement = 2;
  for (int64_t candidate = 0; candidate < kCandidates; ++candidate) {
    Point query(size);
    for (int64_t i = 0; i < size; ++i) query[i] = Random(0)[candidate][i].normal();
    query = normalised(query);
    double agreement = -1;
    for (size_t i = 1; i < steps.size(); ++i) {
      agreement = std::max(agreement, dot(query, applied(steps[i], query)));
    }
    if (agreement < least_agreement) std::tie(best, least_agreement) = std::pair(query, agreement);
  }
  return best;
}

Construction one_layer(const Group& group, const Reflections& maps) {
  int64_t updates = 1;
  for (const Step& step : maps.steps) updates = std::max(updates, std::ssize(step.updates));
  return {.symbols = group.order(),
          .updates = updates,
          .size = std::ssize(maps.query),
          .answers = std::bind_front(&Group::running_products, group),
          .run = std::bind_front(&Reflections::follow, maps)};
}

// A solid's rotations permute some bundles of lines through its centre.
Permutation permutation_of(const Step& rotation, const std::vector<Points>& bundles) {
  Permutation permutation;
  for (const Points& bundle : bundles) {
    const Point moved = applied(rotation, normalised(bundle.front()));
    const auto is_parallel = [&](const Point& line) {
      return std::abs(dot(normalised(line), moved)) > 1 - kNegligible;
    };
    const auto holds_it = [&](const Points& other) {
      return std::ranges::any_of(other, is_parallel);
    };
    permutation.push_back(std::ranges::find_if(bundles, holds_it) - bundles.begin());
  }
  return permutation;
}

// The rotations that `generators` lead to, each numbered as its permutation of the bundles.
Construction solid(const std::string& name, const std::vector<Step>& generators,
                   const std::vector<Points>& bundles) {
  const Group group(name);
  std::vector<Step> steps(group.order());
  std::set<int64_t> found{0};
  for (Integers open{0}; !open.empty();) {
    const Step known = steps[open.back()];
    open.pop_back();
    for (Step next : generators) {
      next.updates.insert(next.updates.begin(), known.updates.begin(), known.updates.end());
      const int64_t number = group.number_of(permutation_of(next, bundles));
      if (!found.insert(number).second) continue;
      steps[number] = shortened(next);
      open.push_back(number);
    }
  }
  return one_layer(group, {steps, 3});
}

Step mirrors(const Point& first, const Point& second) {
  return {{{normalised(first)}, {normalised(second)}}};
}

}  // namespace

Reflections::Reflections(std::vector<Step> of_each, int64_t size)
    : steps(std::move(of_each)),
      query(telling_query(steps, size)),
      images(images_of(steps, query)) {}

Integers Reflections::decode(std::vector<Step> taken, const Solver& solve) const {
  Integers decoded;
  for (const Point& output :
       solve({identity_matrix(std::ssize(query)), query, std::move(taken)}).outputs) {
    decoded.push_back(nearest(images, output));
  }
  return decoded;
}

Integers Reflections::follow(const Integers& word, const Solver& solve) const {
  std::vector<Step> taken;
  taken.reserve(word.size());
  for (const int64_t symbol : word) taken.push_back(steps.at(symbol));
  return decode(std::move(taken), solve);
}

Step plane_rotation(int64_t turns, int64_t order) {
  // Two mirrors turn by twice their angle. The series keeps libm's last bits out of the inputs.
  const double angle =
      std::numbers::pi * static_cast<double>(turns % order) / static_cast<double>(order);
  Point key(2);
  double term = 1;
  for (int power = 0; power < 32; term *= angle / ++power)
    key[power % 2] += power % 4 < 2 ? term : -term;
  return mirrors({1, 0}, key);
}

Reflections swap_reflections(const Group& group, SwapKeys keys) {
  std::vector<Step> steps(group.order());
  for (int64_t number = 0; number < group.order(); ++number) {
    for (const Swap& swap : swaps_of(group.element(number))) {
      steps[number].updates.push_back(swap_update(group.degree(), swap, keys));
    }
  }
  return {steps, group.degree()};
}

Construction by_swaps(int64_t degree, SwapKeys keys) {
  const Group group(fmt::format("S{}", degree));
  return one_layer(group, swap_reflections(group, keys));
}

Construction cyclic_rotations(int64_t order) {
  const Group group(fmt::format("Z{}", order));
  std::vector<Step> steps(order);
  for (int64_t turns = 1; turns < order; ++turns) steps[turns] = plane_rotation(turns, order);
  return one_layer(group, {steps, 2});
}

Construction cube_rotations() {
  const std::vector<Points> diagonals{{{1, 1, 1}}, {{1, 1, -1}}, {{1, -1, 1}}, {{-1, 1, 1}}};
  return solid("S4", {mirrors({1, 0, 0}, {1, -1, 0}), mirrors({1, -1, 0}, {0, 1, -1})}, diagonals);
}

Construction dodecahedron_rotations() {
  // Three of its mirrors, at 90°, 36° and 60° to each other. It has five inscribed cubes.
  constexpr double kPhi = std::numbers::phi;
  const Step fifth = mirrors({1, 0, 0}, {kPhi, 1, kPhi - 1});
  const Step third = mirrors({0, 1, 0}, {kPhi, 1, kPhi - 1});
  std::vector<Points> cubes{identity_matrix(3)};
  while (cubes.size() < 5) {
    Points axes = cubes.back();
    for (Point& axis : axes) axis = applied(fifth, axis);
    cubes.push_back(axes);
  }
  return solid("A5", {fifth, third}, cubes);
}

Construction parity() {
  const Step flip{.updates = {Update{.key = {1}}}};
  return one_layer(Group("Z2"), {{Step{}, flip}, 1});
}

}  // namespace assay::delta
