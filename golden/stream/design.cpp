#include "assay/golden/stream/design.h"

#include <cmath>
#include <numeric>

namespace assay::golden {
namespace {

Tensor filled(DType dtype, const Shape& shape, const std::function<double(int64_t)>& element) {
  Tensor tensor(dtype, shape);
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set(i, element(i));
  return tensor;
}

Tensor uniform(Random random, DType dtype, const Shape& shape, Range range) {
  return filled(dtype, shape, [&](int64_t i) { return random[i].uniform(range.low, range.high); });
}

Tensor directions(Random random, const Design& design, int64_t rows, double spread) {
  Tensor tensor(design.dtype, {rows, design.key_heads, design.key_dim});
  std::vector<double> row(design.key_dim);
  for (int64_t index = 0; index < rows * design.key_heads; ++index) {
    for (int64_t i = 0; i < design.key_dim; ++i) {
      row[i] = (1 - spread) * random["common"][i].normal() + spread * random[index][i].normal();
    }
    const double length =
        random["length"][index].log_uniform(design.length.low, design.length.high);
    const double norm = std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0));
    for (double& x : row) x *= length / norm;
    tensor.write(index * design.key_dim, row);
  }
  return tensor;
}

Call call_of(const Design& design) {
  const Random random = Random(0)[design.name];
  std::vector<double> boundaries{0};
  std::partial_sum(design.lengths.begin(), design.lengths.end(), std::back_inserter(boundaries));
  const auto tokens = static_cast<int64_t>(boundaries.back());
  const int64_t rows = tokens * design.updates;
  const int64_t heads = design.value_heads;
  const int64_t sequences = std::ssize(design.lengths);
  Call call{
      .inputs = {{"q", directions(random["q"], design, tokens, 1)},
                 {"k", directions(random["k"], design, rows, design.key_spread)},
                 {"v", normal(random["v"], design.dtype, {rows, heads, design.value_dim})},
                 {"beta", uniform(random["beta"], design.dtype, {rows, heads}, design.beta)},
                 {"g", uniform(random["g"], DType::fp32, {tokens, heads}, design.gate)},
                 {"initial_state", normal(random["state"], DType::fp32,
                                          {sequences, heads, design.key_dim, design.value_dim})}},
      .options = design.options};
  if (design.packed || sequences > 1) {
    call.inputs["cu_seqlens"] = Tensor(DType::int32, {sequences + 1}, boundaries);
  }
  return call;
}

}  // namespace

Vector vector_of(const char* op, const Design& design,
                 const std::function<void(Random, TensorMap&)>& complete) {
  Call call = call_of(design);
  if (complete) complete(Random(1)[design.name], call.inputs);
  if (design.edit) design.edit(call.inputs);
  return {.op = op,
          .name = design.name,
          .fault = design.fault,
          .reason = design.reason,
          .calls = {call}};
}

Tensor normal(Random random, DType dtype, const Shape& shape) {
  return filled(dtype, shape, [&](int64_t i) { return random[i].normal(); });
}

void fill(Tensor& tensor, int64_t begin, int64_t end, double value) {
  const int64_t width = tensor.size() / tensor.extent(0);
  tensor.write(begin * width, std::vector<double>((end - begin) * width, value));
}

}  // namespace assay::golden
