#include "assay/reference/ncp/documents.h"

#include <algorithm>

#include "assay/core/error.h"

namespace assay::ncp {

Integers integers_of(const Tensor& tensor, const std::string& name) {
  if (tensor.shape().size() != 1) {
    reject("{} has shape {}, but must have one axis", name, to_string(tensor.shape()));
  }
  // An empty list has no type of its own, and NumPy calls it fp64.
  if (is_floating(tensor.dtype()) && tensor.size() > 0) {
    reject("{} has type {}, but must hold integers", name, name_of(tensor.dtype()));
  }
  Integers values(tensor.size());
  for (int64_t i = 0; i < tensor.size(); ++i) {
    values[i] = static_cast<int64_t>(std::clamp(tensor.get(i), -0x1p62, 0x1p62));
  }
  return values;
}

Tensor tensor_of(const Integers& values, DType dtype) {
  return {dtype, {std::ssize(values)}, std::vector<double>(values.begin(), values.end())};
}

void require_tokens(const Integers& tokens, int64_t vocabulary) {
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (tokens[i] >= 0 && tokens[i] < vocabulary) continue;
    reject("tokens[{}] is {}, outside the vocabulary of {}", i, tokens[i], vocabulary);
  }
}

void require_labels(const Integers& labels, int64_t vocabulary) {
  for (size_t i = 0; i < labels.size(); ++i) {
    if (labels[i] == kIgnoredLabel || (labels[i] >= 0 && labels[i] < vocabulary)) continue;
    reject("labels[{}] is {}, outside the vocabulary of {}; only {} is ignored", i, labels[i],
           vocabulary, kIgnoredLabel);
  }
}

Documents::Documents(const Integers& lengths) {
  for (const int64_t length : lengths) ranges_.push_back({rows(), rows() + length});
}

Documents Documents::from_offsets(const Integers& cu_seqlens, std::optional<int64_t> rows) {
  if (cu_seqlens.empty() || cu_seqlens.front() != 0) reject("cu_seqlens must start with 0");
  Integers lengths;
  for (size_t i = 1; i < cu_seqlens.size(); ++i) {
    if (cu_seqlens[i] < cu_seqlens[i - 1]) {
      reject("cu_seqlens falls from {} to {} at index {}", cu_seqlens[i - 1], cu_seqlens[i], i);
    }
    lengths.push_back(cu_seqlens[i] - cu_seqlens[i - 1]);
  }
  if (rows && cu_seqlens.back() != *rows) {
    reject("cu_seqlens ends at {}, but there are {} tokens", cu_seqlens.back(), *rows);
  }
  return Documents(lengths);
}

Integers Documents::lengths() const {
  Integers result;
  for (const auto [begin, end] : ranges_) result.push_back(end - begin);
  return result;
}

Integers Documents::offsets() const {
  Integers result{0};
  for (const Range range : ranges_) result.push_back(range.end);
  return result;
}

Integers Documents::positions() const {
  Integers result;
  for (const auto [begin, end] : ranges_) {
    for (int64_t row = begin; row < end; ++row) result.push_back(row - begin);
  }
  return result;
}

Integers Documents::ahead(int64_t places) const {
  Integers result;
  for (const auto [begin, end] : ranges_) {
    for (int64_t row = begin; row < end; ++row) {
      result.push_back(places < end - row ? row + places : kNone);
    }
  }
  return result;
}

Documents Documents::concepts(int64_t span) const {
  Integers counts = lengths();
  for (int64_t& count : counts) count /= span;
  return Documents(counts);
}

Integers Documents::latest_concepts(int64_t span, int64_t lead) const {
  Integers result;
  int64_t first = 0;
  for (const int64_t length : lengths()) {
    for (int64_t position = 0; position < length; ++position) {
      const int64_t latest = (position + lead + 1) / span - 1;
      result.push_back(latest >= 0 && latest < length / span ? first + latest : kNone);
    }
    first += length / span;
  }
  return result;
}

}  // namespace assay::ncp
