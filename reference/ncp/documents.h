// Where the documents of a packed batch lie, and the indices that restart at each of them.
#pragma once

#include <string>

#include "assay/reference/autodiff/algebra.h"
#include "assay/reference/input_checks.h"

namespace assay::ncp {

using namespace autodiff;  // All of NCP is written on a tape.

// Throws InputError for an id outside the vocabulary.
void require_tokens(const Integers& tokens, int64_t vocabulary);

class Documents {
 public:
  explicit Documents(const Integers& lengths);
  // Throws InputError unless they rise from 0, and to `rows` if that is given.
  static Documents from_offsets(const Integers& cu_seqlens, std::optional<int64_t> rows);

  const Ranges& ranges() const { return ranges_; }
  int64_t rows() const { return ranges_.empty() ? 0 : ranges_.back().end; }
  Integers lengths() const;
  Integers offsets() const;
  // Of each row, within its document.
  Integers positions() const;
  // For each row, the one so many places later in its document, or kNone.
  Integers ahead(int64_t places) const;

  // The same documents, counted in concepts. An incomplete tail gives none.
  Documents concepts(int64_t span) const;
  // For each row, the last concept that is complete `lead` tokens after it, or kNone.
  // With a lead of 0 this is the causal shift.
  Integers latest_concepts(int64_t span, int64_t lead = 0) const;

 private:
  Ranges ranges_;
};

}  // namespace assay::ncp
