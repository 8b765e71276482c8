#include "assay/core/dtype.h"

#include <array>
#include <cstring>
#include <limits>

#include "assay/core/error.h"

namespace assay {
namespace {

struct Format {
  std::string_view name;
  size_t size;
  double unit_roundoff;
};

constexpr std::array<Format, 10> kFormats{{{"fp64", 8, 0x1p-53},
                                           {"fp32", 4, 0x1p-24},
                                           {"fp16", 2, 0x1p-11},
                                           {"bf16", 2, 0x1p-8},
                                           {"int64", 8, 0},
                                           {"int32", 4, 0},
                                           {"int16", 2, 0},
                                           {"int8", 1, 0},
                                           {"uint8", 1, 0},
                                           {"bool", 1, 0}}};

// Rounds toward an odd last bit, so that a second rounding to fewer bits acts as the only one.
float round_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  auto bits = std::bit_cast<uint32_t>(nearest);
  if (nearest == value || !std::isfinite(nearest) || (bits & 1U) != 0) return nearest;
  bits = std::abs(nearest) < std::abs(value) ? bits + 1 : bits - 1;
  return std::bit_cast<float>(bits);
}

struct Bf16 {
  uint16_t bits = 0;

  Bf16() = default;
  explicit Bf16(double value)
      : bits(std::bit_cast<uint32_t>(round_to_bf16(round_to_odd(value))) >> 16) {}
  explicit operator double() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

struct Fp16 {
  static constexpr uint32_t kInfinity = 0x7c00;
  static constexpr uint32_t kBiasDifference = (127 - 15) << 10;
  uint16_t bits = 0;

  Fp16() = default;
  explicit Fp16(double value) {
    const float size = std::abs(round_to_fp16(round_to_odd(value)));
    uint32_t magnitude = (std::bit_cast<uint32_t>(size) >> 13) - kBiasDifference;
    if (size < 0x1p-14F) magnitude = static_cast<uint32_t>(size * 0x1p24F);
    if (!std::isfinite(size)) magnitude = std::isnan(size) ? kInfinity | 0x200U : kInfinity;
    bits = magnitude | (std::signbit(value) ? 0x8000U : 0U);
  }
  explicit operator double() const {
    const uint32_t magnitude = bits & 0x7fffU;
    double size = std::bit_cast<float>((magnitude + kBiasDifference) << 13);
    if (magnitude < 0x400) size = magnitude * 0x1p-24;
    if (magnitude >= kInfinity) size = magnitude == kInfinity ? INFINITY : NAN;
    return (bits & 0x8000U) != 0 ? -size : size;
  }
};

template <class Visitor>
void visit_element(DType dtype, Visitor visitor) {
  switch (dtype) {
    case DType::fp64:
      return visitor(double{});
    case DType::fp32:
      return visitor(float{});
    case DType::fp16:
      return visitor(Fp16{});
    case DType::bf16:
      return visitor(Bf16{});
    case DType::int64:
      return visitor(int64_t{});
    case DType::int32:
      return visitor(int32_t{});
    case DType::int16:
      return visitor(int16_t{});
    case DType::int8:
      return visitor(int8_t{});
    case DType::uint8:
    case DType::boolean:
      return visitor(uint8_t{});
  }
}

}  // namespace

std::string_view name_of(DType dtype) { return kFormats.at(static_cast<size_t>(dtype)).name; }
size_t size_of(DType dtype) { return kFormats.at(static_cast<size_t>(dtype)).size; }
double unit_roundoff(DType dtype) { return kFormats.at(static_cast<size_t>(dtype)).unit_roundoff; }

DType parse_dtype(std::string_view name) {
  for (size_t i = 0; i < kFormats.size(); ++i) {
    if (kFormats[i].name == name) return static_cast<DType>(i);
  }
  reject("unknown type '{}'", name);
}

void load_elements(DType dtype, const void* from, int64_t count, double* to) {
  visit_element(dtype, [&]<class Element>(Element) {
    const auto* elements = static_cast<const Element*>(from);
    for (int64_t i = 0; i < count; ++i) to[i] = static_cast<double>(elements[i]);
  });
}

void store_elements(DType dtype, const double* from, int64_t count, void* to) {
  visit_element(dtype, [&]<class Element>(Element) {
    auto* elements = static_cast<Element*>(to);
    for (int64_t i = 0; i < count; ++i) elements[i] = static_cast<Element>(from[i]);
  });
}

}  // namespace assay
