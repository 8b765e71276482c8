// One document, a few tokens at a time, with a cache.
#pragma once

#include "assay/reference/ncp/network.h"
#include "assay/reference/ncp/weights.h"

namespace assay::ncp {

// The concept module runs only when real tokens complete a chunk, on their pooled encoder states.
// All states are kept, so that any suffix can be taken back.
class Decoding {
 public:
  // Throws InputError for weights that do not fit the configuration.
  explicit Decoding(const Model& model);

  // The next-token logits after each of these tokens, [tokens, V].
  Tensor feed(const Integers& tokens);
  // Forgets all but the first `length` tokens.
  void keep(int64_t length);

  int64_t length() const { return length_; }
  const Network& network() const { return network_; }
  // For a drafter: the decoder's last states, [length, d], and the
  // prediction that the last token was given, [1, d].
  const Var& states() const { return decoded_; }
  Var prediction() const;

 private:
  void complete_concepts();
  Integers concepts_from(int64_t position) const;

  std::shared_ptr<Tape> tape_ = fp64_tape();
  Network network_;
  int64_t length_ = 0;
  Cache token_cache_;
  Cache concept_cache_;
  States encoded_;
  States predicted_;
  Var decoded_;
};

Integers positions_between(int64_t begin, int64_t end);
// The first largest entry of each row.
Integers greedy_choices(const Tensor& logits);
// The `count` tokens that follow a prompt of at least one.
Integers generate(const Model& model, const Integers& prompt, int64_t count);

}  // namespace assay::ncp
