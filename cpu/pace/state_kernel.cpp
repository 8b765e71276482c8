#include "assay/cpu/pace/state_kernel.h"

#include "assay/core/parallel.h"

namespace assay::pace::cpu {
namespace {

double bits_of_half(double number) {
  int16_t bits = 0;
  store_elements(DType::fp16, &number, 1, &bits);
  return bits;
}

double half_of_bits(double code) {
  const auto bits = static_cast<int16_t>(code);
  double number = 0;
  load_elements(DType::fp16, &bits, 1, &number);
  return number;
}

}  // namespace

StateKernel::StateKernel(const assay_call& call)
    : Packer(call),
      state_(call, "state"),
      dequantized_(call, "dequantized"),
      codes_(call, "codes"),
      scales_(call, "scales"),
      zero_points_(call, "zero_points"),
      packed_(assay_find_tensor(&call, "packed")) {
  if (packed_ != nullptr) require_rows(*packed_);
}

void StateKernel::for_each_state(const std::function<void(int64_t, int64_t)>& work) const {
  parallel_for((state_ ? state_ : dequantized_).extent(0) * format.heads,
               [&](int64_t index) { work(index / format.heads, index % format.heads); });
}

int64_t StateKernel::plain_group(int64_t group) const {
  if (format.dsq || !format.along_keys) return group;
  const int64_t in_a_column = format.key_dim / format.group;
  return group % in_a_column * format.value_dim + group / in_a_column;
}

template <class Visit>
void StateKernel::for_each_code(int64_t sequence, int64_t head, Visit visit) const {
  const int64_t first = codes_.offset(sequence, head);
  const int64_t length = format.line_length();
  for (int64_t line = 0; line < format.lines(); ++line) {
    const bool is_half = bits_of(head, line) == kUnquantized;
    for (int64_t place = 0; place < length; ++place) {
      const int64_t own = line * length + place;
      visit(own, first + (format.dsq ? own : index_of(line, place)), is_half);
    }
  }
}

Quantized StateKernel::read_plain(int64_t sequence, int64_t head) const {
  Quantized state{
      Floats(format.entries()),
      std::vector<Grid>(format.dsq ? format.key_dim + format.value_dim : format.groups())};
  for_each_code(sequence, head, [&](int64_t own, int64_t offset, bool is_half) {
    const double code = codes_.load(offset);
    state.codes[own] = static_cast<float>(is_half ? half_of_bits(code) : code);
  });
  for (int64_t group = 0; group < std::ssize(state.grids); ++group) {
    const int64_t offset = scales_.offset(sequence, head) + plain_group(group);
    state.grids[group].scale = static_cast<float>(scales_.load(offset));
    state.grids[group].zero_point = static_cast<float>(zero_points_.load(offset));
  }
  return state;
}

void StateKernel::write_plain(int64_t sequence, int64_t head, const Quantized& state) const {
  for_each_code(sequence, head, [&](int64_t own, int64_t offset, bool is_half) {
    codes_.store(offset, is_half ? bits_of_half(state.codes[own]) : state.codes[own]);
  });
  for (int64_t group = 0; group < std::ssize(state.grids); ++group) {
    const int64_t offset = scales_.offset(sequence, head) + plain_group(group);
    scales_.store(offset, state.grids[group].scale);
    zero_points_.store(offset, state.grids[group].zero_point);
  }
}

void StateKernel::write_values(int64_t sequence, int64_t head, const Floats& values) const {
  for (int64_t row = 0; row < format.key_dim; ++row) {
    for (int64_t column = 0; column < format.value_dim; ++column) {
      dequantized_.store(offset_of(dequantized_, sequence, head, row, column),
                         values[row * format.value_dim + column]);
    }
  }
}

void StateKernel::run_quantize() const {
  for_each_state([&](int64_t sequence, int64_t head) {
    Floats state(format.entries());
    for (int64_t row = 0; row < format.key_dim; ++row) {
      for (int64_t column = 0; column < format.value_dim; ++column) {
        state[row * format.value_dim + column] =
            static_cast<float>(state_.load(offset_of(state_, sequence, head, row, column)));
      }
    }
    const Quantized quantized = quantize(state, head);
    if (packed_ != nullptr) {
      write_state(row_of(*packed_, sequence), head, quantized);
    } else {
      write_plain(sequence, head, quantized);
    }
    if (dequantized_) write_values(sequence, head, dequantize(quantized, head));
  });
}

void StateKernel::run_dequantize() const {
  for_each_state([&](int64_t sequence, int64_t head) {
    const Quantized quantized = packed_ != nullptr ? read_state(row_of(*packed_, sequence), head)
                                                   : read_plain(sequence, head);
    write_values(sequence, head, dequantize(quantized, head));
  });
}

}  // namespace assay::pace::cpu
