// The emulated kernels' loads, and the faults that lie in those.
#pragma once

#include "assay/core/strided_view.h"
#include "assay/fuzz/delta/emulated_chunk.h"

namespace assay::fuzz {

// The inputs that the operations share.
struct Tensors {
  explicit Tensors(const assay_call& of_call);

  StridedView named(const char* name) const { return {call, name}; }
  int64_t tokens() const { return q.extent(0); }
  int64_t sequences() const;
  int64_t heads() const { return v.extent(1); }
  int64_t updates() const { return tokens() > 0 ? k.extent(0) / tokens() : 1; }
  int64_t boundary(int64_t i) const;

  const assay_call& call;
  StridedView q, k, v, beta, g, a, b, initial, offsets;
  bool l2norm;
  double default_scale;
  double scale;
};

// One sequence of one value head.
class EmulatedHead {
 public:
  EmulatedHead(const Emulation& emulation, const Tensors& tensors, int64_t index);

  int64_t sequence() const { return sequence_; }
  int64_t head() const { return head_; }
  int64_t key_head() const { return key_head_; }
  // In rows.
  int64_t begin() const { return begin_; }
  int64_t end() const { return end_; }
  float scale() const;

  SmallMatrix initial_state() const;
  ChunkInputs load_chunk(int64_t first, int64_t rows) const;
  // Each token's is that of its last row.
  void store_outputs(int64_t first, const SmallMatrix& outputs) const;
  void store_state(const StridedView& states, int64_t index, const SmallMatrix& state) const;

 private:
  int64_t find_key_head() const;
  int64_t boundary(int64_t i) const;
  int64_t source_row(int64_t row) const;
  float value(int64_t row, int64_t column) const;
  float beta(int64_t row) const;
  bool takes_gate_before(int64_t row) const;
  float raw_gate(int64_t token) const;
  float gate(int64_t row) const;
  SmallMatrix normalised(const SmallMatrix& x) const;

  const Emulation& e_;
  const Tensors& t_;
  int64_t sequence_;
  int64_t head_;
  int64_t key_head_;
  int64_t n_;
  int64_t begin_;
  int64_t end_;
};

// Counts the call in what the kernel keeps, and returns its settings for this call.
Emulation begin_call(Emulation& lasting, const Tensors& tensors);
// How many sequences times heads get a block.
int64_t blocks_of(const Emulation& emulation, const Tensors& tensors);
// The faults that write where they must not. `output` is one with a row for each token.
void trespass(const Emulation& emulation, const Tensors& tensors, const StridedView& output);

}  // namespace assay::fuzz
