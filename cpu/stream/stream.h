// What the CPU kernels read and compute with.
#pragma once

#include <cstdint>
#include <vector>

#include "assay/core/strided_view.h"

namespace assay::delta::cpu {

using Floats = std::vector<float>;

float dot(const Floats& a, const Floats& b);
void add_scaled(Floats& to, float factor, const Floats& from);
Floats row_of(const StridedView& tensor, int64_t row, int64_t head);
void store_row(const StridedView& tensor, int64_t row, int64_t head, const Floats& values,
               float factor = 1);

class State {
 public:
  State(int64_t rows, int64_t columns) : rows_(rows, Floats(columns)) {}

  // Stays as it is if there is no such tensor.
  void load(const StridedView& states, int64_t index, int64_t head);
  void store(const StridedView& states, int64_t index, int64_t head) const;
  State transposed() const;
  float dot(const State& other) const;

  // factor · Sᵀx
  Floats recall(const Floats& x, float factor) const;
  void decay(float factor);
  // S += factor · key valueᵀ
  void write(const Floats& key, const Floats& value, float factor);

 private:
  std::vector<Floats> rows_;
};

// Each from the raw gates, if the call has those.
class Gates {
 public:
  explicit Gates(const assay_call& call);

  float beta(int64_t row, int64_t head) const;
  float log_gate(int64_t token, int64_t head) const;

 private:
  StridedView beta_, g_, a_, b_, a_log_, dt_bias_;
  float largest_beta_;
};

// The inputs of one value head.
class Stream {
 public:
  Stream(const assay_call& call, int64_t head);

  int64_t head() const { return head_; }
  int64_t updates() const;
  float scale() const { return scale_; }
  State zero_state() const { return {k_.extent(2), v_.extent(2)}; }
  Floats query(int64_t token) const { return normalised(row_of(q_, token, key_head_)); }
  Floats key(int64_t row) const { return normalised(row_of(k_, row, key_head_)); }
  Floats value(int64_t row) const { return row_of(v_, row, head_); }
  float beta(int64_t row) const { return gates_.beta(row, head_); }
  float log_gate(int64_t token) const { return gates_.log_gate(token, head_); }

  // Moves the state past one token, and returns v − Sᵀk of each of its updates.
  std::vector<Floats> advance(State& state, int64_t token) const;

 private:
  Floats normalised(Floats x) const;

  StridedView q_, k_, v_;
  Gates gates_;
  int64_t head_;
  int64_t key_head_;
  bool l2norm_;
  float scale_;
};

float norm_factor(const Floats& x);

// Where each sequence starts, and last the end. Wrong offsets are clamped, and touch nothing else.
std::vector<int64_t> boundaries_of(const assay_call& call);

constexpr assay_kernel kernel_of(const char* name, const char* declaration,
                                 decltype(assay_kernel::run) run) {
  assay_kernel kernel{};
  kernel.name = name;
  kernel.declaration = declaration;
  kernel.run = run;
  return kernel;
}

}  // namespace assay::delta::cpu
