#include "assay/properties/stream/slices.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "assay/reference/delta/backward_problem.h"

namespace assay::delta {
namespace {

// What the first axis of an input counts.
enum class Axis : uint8_t { rows, sequences, other };

Axis first_axis_of(const std::string& name) {
  static const std::set<std::string> by_sequence{"initial_state", "d_final_state", "slots",
                                                 "fresh"};
  static const std::set<std::string> others{"cu_seqlens", "pool", "A_log", "dt_bias"};
  if (others.contains(name)) return Axis::other;
  return by_sequence.contains(name) ? Axis::sequences : Axis::rows;
}

Tensor select_along_heads(const Tensor& tensor, const Integers& heads) {
  Shape shape = tensor.shape();
  shape[1] = std::ssize(heads);
  Tensor result(tensor.dtype(), shape);
  const size_t bytes = contiguous_strides(shape)[1] * size_of(tensor.dtype());
  std::byte* next = result.bytes().data();
  for (int64_t row = 0; row < shape[0]; ++row) {
    for (const int64_t head : heads) {
      std::memcpy(next, &tensor.bytes()[(row * tensor.extent(1) + head) * bytes], bytes);
      next += bytes;
    }
  }
  return result;
}

}  // namespace

PrefillProblem problem_of(const Call& call) {
  return {forward_inputs(call.inputs), call.options, call.conventions};
}

Call select_pieces(const Call& call, const PrefillProblem& stream,
                   const std::vector<Piece>& pieces) {
  Call result = call;
  for (auto& [name, tensor] : result.inputs) {
    const Axis axis = first_axis_of(name);
    if (axis == Axis::other) continue;
    const int64_t per_token = tensor.extent(0) / std::max<int64_t>(stream.tokens, 1);
    std::vector<Tensor> parts;
    for (const auto& [sequence, begin, end] : pieces) {
      const int64_t first = stream.boundaries[sequence];
      parts.push_back(axis == Axis::sequences ? tensor.slice(0, sequence, sequence + 1)
                                              : tensor.slice(0, (first + begin) * per_token,
                                                             (first + end) * per_token));
    }
    tensor = concatenate(parts);
  }
  // Without cu_seqlens, delta.decode would take each token for a sequence.
  const bool is_dense = call.options.has("dense") && call.options.flag("dense");
  if (is_dense && pieces.size() == 1 && !call.inputs.contains("slots")) {
    result.options.erase("dense");
    result.inputs.erase("cu_seqlens");
  }
  if (result.inputs.contains("cu_seqlens")) {
    std::vector<double> offsets{0};
    for (const Piece& piece : pieces) {
      offsets.push_back(offsets.back() + static_cast<double>(piece.end - piece.begin));
    }
    Tensor& stored = result.inputs.at("cu_seqlens");
    stored = Tensor(stored.dtype(), {std::ssize(offsets)}, offsets);
  }
  return result;
}

std::vector<Piece> pieces_of(const PrefillProblem& problem,
                             const std::function<int64_t(int64_t)>& begin,
                             const std::function<int64_t(int64_t)>& end) {
  std::vector<Piece> pieces;
  pieces.reserve(problem.sequences());
  for (int64_t sequence = 0; sequence < problem.sequences(); ++sequence) {
    pieces.push_back({sequence, begin(problem.length(sequence)), end(problem.length(sequence))});
  }
  return pieces;
}

Call select_heads(const Call& call, const Integers& key_heads, const Integers& value_heads) {
  Call result = call;
  for (auto& [name, tensor] : result.inputs) {
    if (name == "A_log" || name == "dt_bias") {
      tensor = select_along_heads(tensor.reshaped({1, tensor.size()}), value_heads)
                   .reshaped({std::ssize(value_heads)});
    } else if (tensor.shape().size() > 1) {
      tensor = select_along_heads(tensor, name == "q" || name == "k" ? key_heads : value_heads);
    }
  }
  return result;
}

Tensor join_outputs(const Tensor& of_heads, const Tensor& of_tails,
                    const std::vector<Piece>& tails) {
  std::vector<Tensor> parts;
  int64_t in_heads = 0;
  int64_t in_tails = 0;
  for (const auto& [sequence, begin, end] : tails) {
    parts.push_back(of_heads.slice(0, in_heads, in_heads + begin));
    parts.push_back(of_tails.slice(0, in_tails, in_tails + end - begin));
    in_heads += begin;
    in_tails += end - begin;
  }
  return concatenate(parts);
}

Tensor with_rows_changed(const Tensor& tensor, int64_t begin, int64_t end,
                         const std::function<void(std::vector<double>&)>& change) {
  Tensor result = tensor.clone();
  const Shape strides = contiguous_strides(tensor.shape());
  std::vector<double> row(strides[1]);
  for (int64_t at = begin * strides[0]; at < end * strides[0]; at += strides[1]) {
    tensor.read(at, row);
    change(row);
    result.write(at, row);
  }
  return result;
}

Tensor scaled(const Tensor& tensor, double factor) {
  std::vector<double> values = tensor.values();
  for (double& value : values) value *= factor;
  return {tensor.dtype(), tensor.shape(), values};
}

}  // namespace assay::delta
