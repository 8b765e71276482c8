#include "assay/properties/engine/values.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "assay/core/parallel.h"
#include "assay/properties/engine/problem.h"
#include "assay/reference/input_checks.h"

namespace assay {
namespace {

double element(const TensorSpec& spec, Random random, int64_t columns, int64_t bound) {
  const double normal = random.normal();
  switch (spec.kind) {
    case Kind::logit:
      return 2 * normal;
    case Kind::weight:
      return normal / std::sqrt(static_cast<double>(columns));
    case Kind::gain:
      return 1 + normal / 4;
    case Kind::state:
      return normal / 4;
    case Kind::positive:
      return normal * normal / 16;
    case Kind::log_gate:
      return portable::log(portable::sigmoid(normal + 3));
    case Kind::fraction:
      return portable::sigmoid(normal);
    case Kind::label:
      if (random["ignored"].below(8) == 0) return kIgnoredLabel;
      [[fallthrough]];
    case Kind::index:
      return static_cast<double>(random.below(bound));
    case Kind::upstream:
      return spec.axes.empty() ? 1 : normal;
    default:
      return normal;
  }
}

double size_of_row(const TensorSpec& spec, const std::vector<double>& row, Random random) {
  if (spec.kind == Kind::unit_rows) {
    const double squares = std::inner_product(row.begin(), row.end(), row.begin(), 0.0);
    return squares > 0 ? spec.scale / std::sqrt(squares) : 0;
  }
  if (spec.kind != Kind::upstream) return spec.scale;
  // Uneven, so that no row's gradient can stand in for another's.
  return spec.axes.size() > 1 && random.below(6) == 0 ? 0 : random["size"].log_uniform(0.1, 4);
}

}  // namespace

void change_rows(Tensor& tensor, Random random, const RowChange& change) {
  constexpr int64_t kPiece = 1 << 18;  // Elements that are worth a thread.
  if (tensor.size() == 0) return;
  const Shape& shape = tensor.shape();
  const Shape strides = contiguous_strides(shape);
  const int64_t columns = shape.empty() ? 1 : shape.back();
  const int64_t rows = tensor.size() / columns;
  const int64_t rows_per_piece = kPiece / columns + 1;
  parallel_for((rows + rows_per_piece - 1) / rows_per_piece, [&](int64_t piece) {
    std::vector<double> values(columns);
    const int64_t end = std::min(rows, (piece + 1) * rows_per_piece);
    for (int64_t row = piece * rows_per_piece; row < end; ++row) {
      Random own = random;
      for (size_t axis = 0; axis + 1 < shape.size(); ++axis)
        own = own[row * columns / strides[axis] % shape[axis]];
      tensor.read(row * columns, values);
      change(values, own, row);
      tensor.write(row * columns, values);
    }
  });
}

Call draw_call(const Operation& operation, const Recipe& recipe,
               const std::function<RowChange(const TensorSpec&, DType)>& change_of) {
  const Problem problem = sized(operation, recipe.knobs);
  Call call = problem.call;
  for (const TensorSpec& spec : operation.tensors) {
    if (spec.role == Role::output || spec.kind == Kind::offsets ||
        !spec.is_present(problem.settings)) {
      continue;
    }
    Tensor& tensor = call.inputs[spec.name] =
        Tensor(spec.type_for(problem.input_type), problem.shape_of(spec.axes));
    if (spec.kind == Kind::given) continue;
    const int64_t bound = spec.bound.empty() ? 1 : std::max<int64_t>(problem[spec.bound], 1);
    const RowChange change = change_of(spec, tensor.dtype());
    change_rows(tensor, Random(recipe.seed)[spec.name],
                [&](std::vector<double>& row, Random random, int64_t index) {
                  for (int64_t j = 0; j < std::ssize(row); ++j)
                    row[j] = element(spec, random[j], std::ssize(row), bound);
                  const double size = size_of_row(spec, row, random["amplitude"]);
                  for (double& x : row) x = spec.centre == 0 ? x * size : x * size + spec.centre;
                  if (change) change(row, random, index);
                });
  }
  return call;
}

}  // namespace assay
