// Kernels that round otherwise than the built-in ones, and must pass all the same.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>

#include "assay/cpu/pace/state_kernel.h"
#include "assay/cpu/stream/stream.h"
#include "assay/fuzz/pace/pool_faults.h"

namespace assay::pace::planted {
namespace {

using namespace cpu;
using delta::cpu::add_scaled;

// The rotation as a matrix, and DSQ's sums from the last row.
struct MatrixRotation : StateKernel {
  using StateKernel::StateKernel;
  void rotate(std::span<float> line) const override {
    const Floats x =
        times({line.begin(), line.end()}, 1 / std::sqrt(static_cast<float>(line.size())));
    for (size_t i = 0; i < x.size(); ++i) {
      line[i] = 0;
      for (size_t j = 0; j < x.size(); ++j) line[i] += std::popcount(i & j) % 2 == 0 ? x[j] : -x[j];
    }
  }
  float column_scale(const Floats& state, int64_t column) const override {
    float mean = 0;
    for (int64_t row = format.key_dim - 1; row >= 0; --row)
      mean += std::abs(state[row * format.value_dim + column]) / static_cast<float>(format.key_dim);
    return std::sqrt(mean);
  }
};

// What a GPU does quickly: no division, and powers of two only.
struct Reciprocals : PoolKernel {
  using PoolKernel::PoolKernel;
  float steps(float x, const Grid& grid) const override { return x * (1 / grid.scale); }
  float nearest(float x) const override { return std::round(x); }
  float decay(float log_gate) const override {
    return std::exp2(log_gate * std::numbers::log2e_v<float>);
  }
};

// Each group gives s · (Σ c·x − z · Σ x), with its codes as they are stored.
struct SumsOfCodes : PoolKernel {
  using PoolKernel::PoolKernel;
  Floats recall_stored(const Record& record, const Floats& x) const override {
    if (!format.along_keys) return PoolKernel::recall_stored(record, x);
    const float added = format.affine ? 0 : static_cast<float>(bias(bits_of(record.head, 0)));
    Floats sums(format.value_dim);
    for (int64_t group = 0; group < format.groups(); ++group) {
      const int64_t first = group * format.group;
      const float* const own = &x[first % format.key_dim];
      float with_codes = 0;
      float alone = 0;
      for (int64_t i = 0; i < format.group; ++i) {
        with_codes += (record.state.codes[first + i] + added) * own[i];
        alone += own[i];
      }
      const Grid& grid = record.state.grids[group];
      sums[first / format.key_dim] += grid.scale * (with_codes - (grid.zero_point + added) * alone);
    }
    return sums;
  }
};

struct FoldsFirst : PoolKernel {
  using PoolKernel::PoolKernel;
  Floats recall(const Record& record, const Floats& x) const override {
    return product(folded(record), x);
  }
};

// A tensor core takes its operands in the input type, or in tf32.
struct Operands : PoolKernel {
  using PoolKernel::PoolKernel;
  Floats operand(Floats x) const {
    if (v.dtype() == DType::bf16) {
      for (float& entry : x) entry = round_to_bf16(entry);
    } else if (v.dtype() == DType::fp16) {
      for (float& entry : x) entry = round_to_fp16(entry);
    } else {
      for (float& entry : x) entry = round_to_bits<11>(entry);
    }
    return x;
  }
};

struct TensorCores : Operands {
  using Operands::Operands;
  Floats product(const Floats& state, const Floats& x) const override {
    return PoolKernel::product(operand(state), operand(x));
  }
  void add_outer(Floats& state, const Floats& key, const Floats& value) const override {
    PoolKernel::add_outer(state, operand(key), operand(value));
  }
};

// Within a chunk the state stands still, and the updates since are kept as entries.
template <class Base, int64_t Rows>
struct Chunked : Base {
  using Base::Base;
  void advance(Floats& state, int64_t head, int64_t begin, int64_t end) const override {
    for (int64_t first = begin; first < end; first += Rows)
      advance_chunk(state, head, first, std::min(first + Rows, end));
  }

  Floats narrow(const Floats& x) const {
    if constexpr (std::is_same_v<Base, Operands>) return this->operand(x);
    return x;
  }

  void advance_chunk(Floats& state, int64_t head, int64_t begin, int64_t end) const {
    Record chunk{head, {}, {}};
    const Floats start = narrow(state);
    float gate = 0;
    const auto recall = [&](const Floats& x) {
      Floats sums = times(this->product(start, x), this->decay(gate));
      for (const Entry& entry : chunk.entries) {
        const float weight = this->decay(gate - entry.gate) * this->dot(entry.key.codes, x);
        add_scaled(sums, narrow({weight})[0], entry.value.codes);
      }
      return sums;
    };
    for (int64_t index = begin; index < end; ++index) {
      Token token = this->read_token(index, head);
      const Floats key = narrow(this->normalised(token.k));
      gate += token.log_gate;
      add_scaled(token.v, -1, recall(key));
      chunk.entries.push_back({{key}, {narrow(times(token.v, token.beta))}, gate});
      this->write_output(index, head, recall(narrow(token.q)));
    }
    state = times(state, this->decay(gate));
    for (const Entry& entry : chunk.entries)
      this->add_outer(state, entry.key.codes,
                      narrow(times(entry.value.codes, this->weight(chunk, entry))));
  }
};

}  // namespace

float Backwards::dot(const Floats& a, const Floats& b) const {
  return std::inner_product(a.rbegin(), a.rend(), b.rbegin(), 0.0F);
}

Floats Backwards::product(const Floats& state, const Floats& x) const {
  Floats sums(format.value_dim);
  for (int64_t row = format.key_dim - 1; row >= 0; --row) {
    for (int64_t column = 0; column < format.value_dim; ++column)
      sums[column] += x[row] * state[row * format.value_dim + column];
  }
  return sums;
}

std::vector<CorrectKernel> correct_quantizers() {
  return {{"matrix-rotation", run<MatrixRotation, &StateKernel::run_quantize>}};
}

std::vector<CorrectKernel> correct_dequantizers() {
  return {{"matrix-rotation", run<MatrixRotation, &StateKernel::run_dequantize>}};
}

std::vector<CorrectKernel> correct_prefills() {
  return {{"backwards", kPrefill<Backwards>},
          {"reciprocals-16", kPrefill<Chunked<Reciprocals, 16>>},
          {"tensor-core-16", kPrefill<Chunked<Operands, 16>>, PrecisionClass::tensor_core},
          {"tensor-core-64", kPrefill<Chunked<Operands, 64>>, PrecisionClass::tensor_core}};
}

std::vector<CorrectKernel> correct_decodes() {
  return {{"backwards", kDecode<Backwards>},
          {"reciprocals", kDecode<Reciprocals>},
          {"sums-of-codes", kDecode<SumsOfCodes>},
          {"folds-first", kDecode<FoldsFirst>},
          {"tensor-core", kDecode<TensorCores>, PrecisionClass::tensor_core}};
}

}  // namespace assay::pace::planted
