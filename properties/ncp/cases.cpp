#include "assay/properties/ncp/cases.h"

#include <algorithm>
#include <cmath>

#include "assay/core/error.h"
#include "assay/core/parallel.h"
#include "assay/core/random.h"

namespace assay::ncp {
namespace {

constexpr int64_t kLargestExtent = 1 << 24;
constexpr int64_t kPiece = 1 << 18;  // Elements that are worth a thread.

int64_t checked(const std::string& knob, int64_t extent, int64_t least) {
  if (extent >= least && extent <= kLargestExtent) return extent;
  reject("{} is {}, but must be from {} to {}", knob, extent, least, kLargestExtent);
}

int64_t mean_keys_seen(const Integers& lengths, int64_t window) {
  int64_t pairs = 0;
  int64_t tokens = 1;
  for (const int64_t length : lengths) {
    const int64_t reach = window == 0 ? length : std::min(window, length);
    pairs += reach * (length - reach) + reach * (reach + 1) / 2;
    tokens += length;
  }
  return pairs / tokens + 1;
}

// The classes that no row of the family `masked` masks. Whole tiles of any size lie on both sides.
Range open_band(int64_t classes) { return {classes * 86 / 100, classes * 89 / 100 + 1}; }

class Drawer {
 public:
  Drawer(const Recipe& recipe, const Problem& problem)
      : family_(recipe.family),
        random_(recipe.seed),
        dtype_(parse_dtype(recipe.knobs.text("dtype"))),
        problem_(problem) {}

  Tensor draw(const Input& input) const {
    const Shape shape = problem_.shape_of(input.axes);
    const Shape strides = contiguous_strides(shape);
    const int64_t columns = shape.empty() ? 1 : shape.back();
    const int64_t rows = element_count(shape) / std::max<int64_t>(columns, 1);
    const int64_t rows_per_piece = kPiece / std::max<int64_t>(columns, 1) + 1;
    Tensor tensor(fixed_type(input).value_or(dtype_), shape);
    parallel_for((rows + rows_per_piece - 1) / rows_per_piece, [&](int64_t piece) {
      std::vector<double> values(columns);
      const int64_t end = std::min(rows, (piece + 1) * rows_per_piece) * columns;
      for (int64_t first = piece * rows_per_piece * columns; first < end; first += columns) {
        Random row = random_[input.name];
        for (size_t axis = 0; axis + 1 < shape.size(); ++axis) {
          row = row[first / strides[axis] % shape[axis]];
        }
        const double size = amplitude(input, row["amplitude"]);
        for (int64_t j = 0; j < columns; ++j) values[j] = element(input, row[j], columns) * size;
        if (family_ == "masked" && input.kind == Kind::logits) mask(values, first / columns);
        tensor.write(first, values);
      }
    });
    return tensor;
  }

 private:
  // Before the open band, after it, or on both sides.
  static void mask(std::vector<double>& logits, int64_t row) {
    const auto [begin, end] = open_band(std::ssize(logits));
    for (int64_t j = 0; j < std::ssize(logits); ++j) {
      if ((j < begin && row % 3 != 1) || (j >= end && row % 3 != 0)) logits[j] = -INFINITY;
    }
  }

  double amplitude(const Input& input, Random random) const {
    if (input.kind == Kind::upstream) {
      // Uneven, so that no row's gradient can stand in for another's.
      return !input.axes.empty() && random.below(6) == 0 ? 0 : random["size"].log_uniform(0.1, 4);
    }
    const bool varies = input.kind == Kind::rows || input.kind == Kind::logits;
    // Logits have a deviation of 2. Rows go further, since the sum of their squares must pass fp16.
    if (family_ == "overflow" && varies)
      return random["size"].log_uniform(20, input.kind == Kind::rows ? 400 : 250);
    if (family_ != "amplitudes" || !varies) return 1;
    return random.below(8) == 0 ? 0 : random["size"].log_uniform(1e-6, 10);
  }

  double element(const Input& input, Random random, int64_t columns) const {
    const double normal = random.normal();
    const bool may_stand_out =
        has_outliers_ && (input.kind == Kind::rows || input.kind == Kind::logits);
    if (may_stand_out && random["outlier"].below(2 * columns) == 0) {
      return std::copysign(random["size"].uniform(1000, 8000), normal);
    }
    switch (input.kind) {
      case Kind::rows:
        if (has_ties_) return static_cast<double>(random.below(3) - 1);
        // As large as leaves the values some bits of their own.
        return normal + (!has_offset_ ? 0 : (dtype_ == DType::fp32 ? 3000 : 24));
      case Kind::logits:
        // Beyond where exp leaves fp32's range.
        return 2 * normal + (has_offset_ ? 100 : 0) - (is_negative_ ? 110 : 0);
      case Kind::matrix:
        return normal / std::sqrt(static_cast<double>(columns));
      case Kind::gain:
        return 1 + normal / 4;
      case Kind::state:
        return normal / 4;
      case Kind::squares:
        return normal * normal / 16;
      case Kind::labels:
        return static_cast<double>(is_ignored(random) ? kIgnoredLabel : label(random));
      case Kind::index:
        return static_cast<double>(random.below(problem_['N']));
      case Kind::upstream:
        break;
    }
    return input.axes.empty() ? 1 : normal;
  }

  int64_t label(Random random) const {
    const auto [begin, end] =
        family_ == "masked" ? open_band(problem_['V']) : Range{0, problem_['V']};
    return begin + random.below(end - begin);
  }

  bool is_ignored(Random random) const {
    if (family_ != "ignored") return random["ignored"].below(8) == 0;
    return random_["all"].below(2) == 0 || random["ignored"].below(4) > 0;
  }

  std::string family_;
  // A workload has a billion elements, which is too many to compare names for.
  bool has_ties_ = family_ == "ties";
  bool has_offset_ = family_ == "offset";
  bool is_negative_ = family_ == "negative";
  bool has_outliers_ = family_ == "outliers";
  Random random_;
  DType dtype_;
  const Problem& problem_;
};

}  // namespace

Problem sized(const Operation& operation, const Settings& knobs) {
  Problem problem{};
  std::map<char, int64_t>& sizes = problem.sizes;
  for (const Option& option : operation.options) {
    check_option(option, knobs);
    problem.call.options.set(option.name, knobs.at(option.name));
  }
  for (const char axis : free_axes(operation)) {
    sizes[axis] = checked(size_name(axis), knobs.integer(size_name(axis)), 1);
  }
  if (problem.call.options.has("base") && sizes['c'] % 2 != 0) reject("head_width must be even");
  if (sizes.contains('w')) {
    sizes['S'] = knobs.integer("segments");
    sizes['d'] = checked("width", sizes['S'] * sizes['w'], 1);
  }
  if (sizes.contains('R')) sizes['m'] = std::min(sizes['R'], sizes['C']);
  if (operation.packing == Packing::none) return problem;

  const Integers& lengths = knobs.integers("lengths");
  int64_t tokens = 0;
  for (const int64_t length : lengths) tokens += checked("a length", length, 0);
  sizes['T'] = checked("tokens", tokens, 0);
  const bool packed = operation.packing == Packing::required || knobs.flag("packed");
  problem.documents = Documents(packed ? lengths : Integers{tokens});
  if (packed)
    problem.call.inputs["cu_seqlens"] = tensor_of(problem.documents.offsets(), DType::int32);
  if (problem.call.options.has("window")) {
    sizes['W'] = mean_keys_seen(problem.documents.lengths(), knobs.integer("window"));
  }
  if (problem.call.options.has("span")) {
    sizes['M'] = problem.documents.concepts(knobs.integer("span")).rows();
  }
  return problem;
}

Settings sizes_of(const Problem& problem, const std::string& axes) {
  Settings sizes;
  for (const char axis : axes) sizes.set(size_name(axis), problem[axis]);
  return sizes;
}

Settings with_traits(const Operation& operation, const Settings& knobs) {
  return knobs.with(sizes_of(sized(operation, knobs), derived_axes(operation)));
}

Call draw_call(const Operation& operation, const Recipe& recipe) {
  const Problem problem = sized(operation, recipe.knobs);
  const Drawer drawer(recipe, problem);
  Call call = problem.call;
  for (const Input& input : operation.inputs) call.inputs[input.name] = drawer.draw(input);
  return call;
}

}  // namespace assay::ncp
