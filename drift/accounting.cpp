#include "assay/drift/accounting.h"

#include "assay/reference/pace/layout.h"

namespace assay::pace::drift {
namespace {

constexpr double kGateBits = 32;
constexpr double kVectorScaleBits = 16;

double real(int64_t count) { return static_cast<double>(count); }

double entries_of_layer(const ModelShape& model) {
  return real(model.value_heads * model.key_dim * model.value_dim);
}

// With its share of scales and zero points.
double entry_bits(const Quantizer& quantizer, const ModelShape& model) {
  if (quantizer.bits == kHalfRow) return kHalfRow;
  const double scale = quantizer.fp32_scales ? 32 : 16;
  if (quantizer.grid == Grid::dsq)
    return quantizer.bits + scale / real(model.key_dim) + scale / real(model.value_dim);
  // A zero point with no bounds is stored as a scale is.
  const double zero_point = quantizer.free_range ? scale : quantizer.bits;
  return quantizer.bits +
         (scale + (quantizer.grid == Grid::affine ? zero_point : 0)) / real(quantizer.group);
}

double state_bits(const Scheme& scheme, const ModelShape& model) {
  if (scheme.state == StateType::fp64) return 64;
  if (scheme.state == StateType::fp32) return 32;
  if (scheme.state == StateType::bf16) return 16;
  const double wide_share = real(scheme.wide_count_in(model)) /
                            real(scheme.wide == Wide::rows ? model.key_dim : model.value_heads);
  return (1 - wide_share) * entry_bits(scheme.quantizer, model) +
         wide_share * entry_bits(scheme.quantizer.with_bits(scheme.wide_bits), model);
}

// Each entry of the buffer has a gate, a value, and its share of a key.
double buffer_bits(const Scheme& scheme, const ModelShape& model, double scale_bits) {
  if (!scheme.has_buffer()) return 0;
  const auto vector_bits = [&](int bits, int64_t length) {
    return real(bits * length) + (bits < kBf16Bits ? scale_bits : 0);
  };
  const double value = vector_bits(scheme.value_bits, model.value_dim) + kGateBits;
  const double key = vector_bits(scheme.key_bits, model.key_dim);
  return real(scheme.period) * (real(model.value_heads) * value + real(model.key_heads) * key) /
         entries_of_layer(model);
}

std::optional<int64_t> bytes_of_layer(const Scheme& scheme, const ModelShape& model) {
  if (scheme.state != StateType::integer) {
    if (scheme.has_buffer()) return std::nullopt;
    return static_cast<int64_t>(state_bits(scheme, model) * entries_of_layer(model) / 8);
  }
  const Quantizer& quantizer = scheme.quantizer;
  if (quantizer.grid == Grid::dsq || quantizer.fp32_scales || quantizer.free_range ||
      scheme.wide == Wide::rows) {
    return std::nullopt;
  }
  const StateFormat states = scheme.unranked_format(model);
  if (!scheme.has_buffer()) return StateLayout(states).bytes;
  if (scheme.key_bits == kUnrounded || scheme.value_bits == kUnrounded) return std::nullopt;
  return SlotLayout({.states = states,
                     .key_heads = model.key_heads,
                     .key_bits = scheme.key_bits,
                     .value_bits = scheme.value_bits,
                     .period = scheme.period})
      .bytes;
}

}  // namespace

ResidentBits resident_bits(const Scheme& scheme, const ModelShape& model) {
  const double state = state_bits(scheme, model);
  ResidentBits bits{.state = state,
                    .formula = state + buffer_bits(scheme, model, 0),
                    .resident = state + buffer_bits(scheme, model, kVectorScaleBits),
                    .printed = printed_bits(scheme)};
  if (const std::optional<int64_t> bytes = bytes_of_layer(scheme, model)) {
    bits.allocated = 8 * real(*bytes) / entries_of_layer(model);
    bits.sequence_bytes = *bytes * model.layers;
  }
  return bits;
}

double memory_share(const ResidentBits& bits, const ModelShape& model, int64_t sequences,
                    double weight_bytes) {
  const double states = bits.allocated.value_or(bits.resident) / 8 * entries_of_layer(model) *
                        real(model.layers) * real(sequences);
  return states / (states + weight_bytes);
}

}  // namespace assay::pace::drift
