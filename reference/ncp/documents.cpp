#include "assay/reference/ncp/documents.h"

#include <algorithm>

#include "assay/core/error.h"

namespace assay::ncp {

void require_tokens(const Integers& tokens, int64_t vocabulary) {
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (tokens[i] >= 0 && tokens[i] < vocabulary) continue;
    reject("tokens[{}] is {}, outside the vocabulary of {}", i, tokens[i], vocabulary);
  }
}

Documents::Documents(const Integers& lengths) {
  for (const int64_t length : lengths) ranges_.push_back({rows(), rows() + length});
}

Documents Documents::from_offsets(const Integers& cu_seqlens, std::optional<int64_t> rows) {
  return Documents(lengths_from(cu_seqlens, rows));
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
