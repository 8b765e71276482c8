#include "assay/properties/engine/property.h"

#include <algorithm>
#include <cmath>

namespace assay {

std::optional<int64_t> first_difference(const Tensor& a, const Tensor& b) {
  if (same_bits(a, b)) return std::nullopt;
  constexpr int64_t kPiece = 1 << 14;
  std::vector<double> left(kPiece);
  std::vector<double> right(kPiece);
  for (int64_t first = 0; first < a.size(); first += kPiece) {
    const auto count = static_cast<size_t>(std::min(kPiece, a.size() - first));
    a.read(first, {left.data(), count});
    b.read(first, {right.data(), count});
    for (size_t i = 0; i < count; ++i) {
      if (left[i] != right[i] && !(std::isnan(left[i]) && std::isnan(right[i]))) return first + i;
    }
  }
  return std::nullopt;
}

std::optional<std::string> first_different_tensor(const Results& a, const Results& b) {
  for (size_t call = 0; call < a.size(); ++call) {
    for (const auto& [name, tensor] : a[call]) {
      if (first_difference(tensor, b.at(call).at(name))) return name;
    }
  }
  return std::nullopt;
}

}  // namespace assay
