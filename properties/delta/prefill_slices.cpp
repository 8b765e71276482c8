#include "assay/properties/delta/prefill_slices.h"

#include <cstring>

namespace assay::delta {
namespace {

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

Call select_pieces(const Call& call, const std::vector<Piece>& pieces) {
  const PrefillProblem problem = problem_of(call);
  Call result = call;
  for (auto& [name, tensor] : result.inputs) {
    if (name == "cu_seqlens") continue;
    const int64_t per_token = name == "q" || name == "g" ? 1 : problem.updates;
    std::vector<Tensor> parts;
    for (const auto& [sequence, begin, end] : pieces) {
      const int64_t first = problem.boundaries[sequence];
      parts.push_back(name == "initial_state" ? tensor.slice(0, sequence, sequence + 1)
                                              : tensor.slice(0, (first + begin) * per_token,
                                                             (first + end) * per_token));
    }
    tensor = concatenate(parts);
  }
  if (call.options.has("dense") && call.options.flag("dense") && pieces.size() == 1) {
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
    if (name == "cu_seqlens") continue;
    tensor = select_along_heads(tensor, name == "q" || name == "k" ? key_heads : value_heads);
  }
  return result;
}

}  // namespace assay::delta
