// Faults in rounding and packing, which any of the four kernels can have. `Base` is StateKernel or
// PoolKernel. The tables of faults say what each does.
#pragma once

#include <algorithm>
#include <cmath>

#include "assay/cpu/pace/packer.h"

namespace assay::pace::planted {

template <class Base>
struct EmptyGroupDivides : Base {
  using Base::Base;
  float kept_scale(float exact) const override { return exact == 0 ? 0 : Base::kept_scale(exact); }
};

template <class Base>
struct NormalScalesOnly : Base {
  using Base::Base;
  float kept_scale(float exact) const override {
    return Base::kept_scale(exact > 0 ? std::max(exact, 0x1p-14F) : exact);
  }
};

template <class Base>
struct UncappedScale : Base {
  using Base::Base;
  float kept_scale(float exact) const override {
    return exact >= 65520 && !this->format.fp32_scales ? INFINITY : Base::kept_scale(exact);
  }
};

template <class Base>
struct RangeWithoutZero : Base {
  using Base::Base;
  cpu::Range range_of(std::span<const float> x) const override {
    if (std::isnan(Base::range_of(x).low)) return Base::range_of(x);
    return {std::ranges::min(x), std::ranges::max(x)};
  }
};

template <class Base>
struct Truncates : Base {
  using Base::Base;
  float nearest(float x) const override { return std::trunc(x); }
};

template <class Base>
struct WrongAxis : Base {
  using Base::Base;
  int64_t index_of(int64_t line, int64_t place) const override {
    return line * this->format.line_length() + place;
  }
};

template <class Base>
struct WideHeadsIgnored : Base {
  using Base::Base;
  int bits_of(int64_t head, int64_t line) const override {
    return this->format.wide_rows.empty() ? this->format.bits : Base::bits_of(head, line);
  }
};

template <class Base>
struct SwappedNibbles : Base {
  using Base::Base;
  int64_t first_bit(int64_t index, int bits) const override {
    return (bits == 4 ? index ^ 1 : index) * bits;
  }
};

template <class Base>
struct BiasOneLess : Base {
  using Base::Base;
  int bias(int bits) const override { return Base::bias(bits) - 1; }
};

template <class Base>
struct RowOffsetWraps : Base {
  using Base::Base;
  cpu::Bytes row_of(const assay_tensor& tensor, int64_t row) const override {
    return {static_cast<uint8_t*>(tensor.data) + static_cast<int32_t>(row * tensor.strides[0]),
            tensor.strides[1]};
  }
};

template <class Base>
struct AdjacentRows : Base {
  using Base::Base;
  cpu::Bytes row_of(const assay_tensor& tensor, int64_t row) const override {
    return {static_cast<uint8_t*>(tensor.data) + row * tensor.shape[1], 1};
  }
};

// `Flag` is a member of cpu::Format.
template <class Base, auto Flag>
struct Ignores : Base {
  explicit Ignores(const assay_call& call) : Base(call) { this->format.*Flag = false; }
};

}  // namespace assay::pace::planted
