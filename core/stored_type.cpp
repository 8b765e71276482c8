#include "assay/core/stored_type.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <utility>

#include "assay/core/error.h"

namespace assay {
namespace {

template <class Narrow, class Wide>
void widen_unsigned(std::span<const std::byte> stored, Tensor& tensor) {
  for (int64_t i = 0; i < tensor.size(); ++i) {
    Narrow value = 0;
    std::memcpy(&value, &stored[i * sizeof value], sizeof value);
    if (!std::in_range<Wide>(value)) reject("{} does not fit {}", value, name_of(tensor.dtype()));
    const auto wide = static_cast<Wide>(value);
    std::memcpy(&tensor.bytes()[i * sizeof wide], &wide, sizeof wide);
  }
}

double finite_fp8(int code, int fraction_bits, int bias) {
  const int exponent = (code & 0x7f) >> fraction_bits;
  const int fraction = code & ((1 << fraction_bits) - 1);
  const int significand = exponent == 0 ? fraction : fraction + (1 << fraction_bits);
  const double size = std::ldexp(significand, std::max(exponent, 1) - bias - fraction_bits);
  return code >= 0x80 ? -size : size;
}

double e4m3(int code) { return (code & 0x7f) == 0x7f ? NAN : finite_fp8(code, 3, 7); }
double e4m3_fnuz(int code) { return code == 0x80 ? NAN : finite_fp8(code, 3, 8); }
double e5m2_fnuz(int code) { return code == 0x80 ? NAN : finite_fp8(code, 2, 16); }
double e8m0(int code) { return code == 0xff ? NAN : std::ldexp(1, code - 127); }

double e5m2(int code) {
  if ((code & 0x7f) > 0x7c) return NAN;
  return finite_fp8(code, 2, 15) * ((code & 0x7f) == 0x7c ? INFINITY : 1);
}

template <double (*Decode)(int)>
void widen_fp8(std::span<const std::byte> stored, Tensor& tensor) {
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set(i, Decode(static_cast<int>(stored[i])));
}

// Those of DType come first, in its order.
constexpr auto kTypes = std::to_array<StoredType>({
    {"F64", 8, DType::fp64},
    {"F32", 4, DType::fp32},
    {"F16", 2, DType::fp16},
    {"BF16", 2, DType::bf16},
    {"I64", 8, DType::int64},
    {"I32", 4, DType::int32},
    {"I16", 2, DType::int16},
    {"I8", 1, DType::int8},
    {"U8", 1, DType::uint8},
    {"BOOL", 1, DType::boolean},
    {"U16", 2, DType::int32, widen_unsigned<uint16_t, int32_t>},
    {"U32", 4, DType::int64, widen_unsigned<uint32_t, int64_t>},
    {"U64", 8, DType::int64, widen_unsigned<uint64_t, int64_t>},
    {"F8_E4M3", 1, DType::bf16, widen_fp8<e4m3>},
    {"F8_E5M2", 1, DType::bf16, widen_fp8<e5m2>},
    {"F8_E4M3FNUZ", 1, DType::bf16, widen_fp8<e4m3_fnuz>},
    {"F8_E5M2FNUZ", 1, DType::bf16, widen_fp8<e5m2_fnuz>},
    {"F8_E8M0", 1, DType::fp32, widen_fp8<e8m0>},
});

}  // namespace

const StoredType& stored_type(std::string_view name) {
  const auto* found = std::ranges::find(kTypes, name, &StoredType::name);
  if (found == kTypes.end()) {
    reject("assay does not read the type {}: save real numbers of 8 bits or more", name);
  }
  return *found;
}

const StoredType& stored_type(DType dtype) { return kTypes.at(static_cast<size_t>(dtype)); }

}  // namespace assay
