#include "assay/reference/pace/state_problem.h"

#include <cmath>

#include "assay/core/error.h"
#include "assay/core/parallel.h"
#include "assay/core/size_limits.h"
#include "assay/reference/input_checks.h"

namespace assay::pace {
namespace {

StateProblem with_shape(const std::string& name, const Shape& shape, const TensorMap& inputs,
                        const Settings& options, bool packed) {
  if (shape.size() < 2 || (packed && shape.size() != 4)) {
    reject("{} has shape {}, but must be {}", name, to_string(shape),
           packed ? "[N, HV, K, V]" : "[..., K, V]");
  }
  const Shape leading(shape.begin(), shape.end() - 2);
  const int64_t heads = leading.empty() ? 1 : leading.back();
  if (heads < 1) reject("{} has no heads: {}", name, to_string(shape));
  return {StateFormat::parse(inputs, options, heads, {shape[shape.size() - 2], shape.back()}),
          leading,
          packed,
          {}};
}

// Packed bytes do not show it.
Shape shape_from_options(const TensorMap& inputs, const Settings& options) {
  if (!inputs.contains("packed") || inputs.at("packed").shape().size() != 2)
    reject("the input packed is missing, or is not [N, bytes]");
  Shape shape{inputs.at("packed").extent(0)};
  double bytes = sizeof(double);
  for (const char* name : {"heads", "key_dim", "value_dim"}) {
    if (!options.has(name) || options.integer(name) < 1)
      reject("the packed layout needs the option {}, of at least 1", name);
    bytes *= static_cast<double>(shape.emplace_back(options.integer(name)));
  }
  require_memory("one sequence's states", bytes, case_memory_limit());
  return shape;
}

Tensor all_values(const StateProblem& problem, const TensorMap& stored, DType dtype,
                  const Rounding* rounding) {
  const StateFormat& format = problem.format;
  const StateStore store = problem.store(stored);
  Tensor values(dtype, problem.state_shape());
  parallel_for(problem.states(), [&](int64_t index) {
    const int64_t head = index % format.heads;
    values.write(index * format.shape.size(),
                 values_of(store.read(index / format.heads, head), format, head, rounding));
  });
  return values;
}

}  // namespace

StateProblem StateProblem::to_quantize(const TensorMap& inputs, const Settings& options,
                                       const Settings& conventions) {
  require_known_names(inputs, {"state", "wide"}, options, StateFormat::option_names());
  if (!inputs.contains("state")) reject("the input state is missing");
  const Tensor& state = inputs.at("state");
  if (!is_floating(state.dtype()))
    reject("state is {}, but must be floating-point", name_of(state.dtype()));
  StateProblem problem =
      with_shape("state", state.shape(), inputs, options, is_packed(conventions));
  problem.stored_types();  // Refuses what cannot be packed.
  problem.tensors = {{"state", state}};
  return problem;
}

StateProblem StateProblem::to_dequantize(const TensorMap& inputs, const Settings& options,
                                         const Settings& conventions) {
  const bool packed = is_packed(conventions);
  std::vector<std::string> names = StateFormat::option_names();
  if (packed) {
    names.insert(names.end(), {"heads", "key_dim", "value_dim"});
    require_known_names(inputs, {"packed", "wide"}, options, names);
  } else {
    require_known_names(inputs, {"codes", "scales", "zero_points", "wide"}, options, names);
    if (!inputs.contains("codes")) reject("the input codes is missing");
  }
  const Shape shape = packed ? shape_from_options(inputs, options) : inputs.at("codes").shape();
  StateProblem problem = with_shape(packed ? "packed" : "codes", shape, inputs, options, packed);
  problem.tensors = tensors_like(problem.stored_types(), inputs);
  return problem;
}

Shape StateProblem::state_shape() const {
  Shape shape = leading;
  shape.insert(shape.end(), {format.shape.key_dim, format.shape.value_dim});
  return shape;
}

TensorTypes StateProblem::stored_types() const {
  if (!packed) return StateStore::plain_types(format, leading);
  return {{"packed", {DType::uint8, {sequences(), StateLayout(format).bytes}}}};
}

std::vector<double> rotated(std::vector<double> state, const StateFormat& format, int64_t head,
                            const Rounding* rounding) {
  const Quantizer& q = format.quantizer;
  if (!q.rotate) return state;
  const std::vector<int> row_bits = format.row_bits(head);
  const int64_t length = q.line_length(format.shape);
  const int64_t step = q.axis == Axis::key ? format.shape.value_dim : 1;
  const double factor = 1 / std::sqrt(static_cast<double>(length));
  std::vector<double> x(length);
  for (int64_t line = 0; line < format.shape.size() / length; ++line) {
    if (!row_bits.empty() && row_bits[line] == kHalfRow) continue;
    double* const first = &state[q.axis == Axis::key ? line : line * length];
    for (int64_t i = 0; i < length; ++i) x[i] = first[i * step];
    if (rounding == nullptr) {
      hadamard<double>(x, factor);
    } else {
      std::vector<float> narrow(x.begin(), x.end());
      rounding->matrix_operand(narrow);
      hadamard<float>(narrow, rounding->rsqrt(static_cast<float>(length)));
      x.assign(narrow.begin(), narrow.end());
    }
    for (int64_t i = 0; i < length; ++i) first[i * step] = x[i];
  }
  return state;
}

std::vector<double> values_of(const QuantizedState& state, const StateFormat& format, int64_t head,
                              const Rounding* rounding) {
  const auto [rows, columns] = format.shape;
  Quantizer q = format.of_head(head);
  if (q.grid == Grid::dsq && rounding == nullptr) {
    std::vector<double> values(state.codes.begin(), state.codes.end());
    for (int64_t i = 0; i < rows * columns; ++i) {
      values[i] *= static_cast<double>(state.scales[i / columns]) *
                   state.scales[rows + i % columns] / q.largest_code();
    }
    return values;
  }
  q.rotate = false;
  const std::vector<float> products =
      pace::dequantize(state, format.shape, q, format.row_bits(head));
  return rotated({products.begin(), products.end()}, format, head, rounding);
}

TensorMap quantize(const StateProblem& problem) {
  const StateFormat& format = problem.format;
  TensorMap results = zeros_of(problem.stored_types());
  StateStore store = problem.store(results);
  parallel_for(problem.states(), [&](int64_t index) {
    std::vector<double> wide(format.shape.size());
    problem.tensors.at("state").read(index * std::ssize(wide), wide);
    const int64_t head = index % format.heads;
    store.write(index / format.heads, head,
                format.quantize(std::vector<float>(wide.begin(), wide.end()), head));
  });
  if (!problem.packed) results["dequantized"] = all_values(problem, results, DType::fp64, nullptr);
  return results;
}

TensorMap dequantize(const StateProblem& problem) {
  const DType dtype = problem.has_no_sums() ? DType::fp32 : DType::fp64;
  return {{"dequantized", all_values(problem, problem.tensors, dtype, nullptr)}};
}

TensorMap dequantize_model(const StateProblem& problem, const Precision& precision, int model) {
  const Rounding rounding(precision.level, DType::fp32, model);
  return {{"dequantized", all_values(problem, problem.tensors, DType::fp32, &rounding)}};
}

}  // namespace assay::pace
