#include "assay/reference/pace/format.h"

#include <algorithm>

#include "assay/core/error.h"
#include "assay/reference/input_checks.h"

namespace assay::pace {
namespace {

int width_option(const Settings& options, const std::string& name) {
  const int64_t bits = options.has(name) ? options.integer(name) : 8;
  if ((bits < 2 || bits > 8) && bits != 16)
    reject("{} is {}, and must be from 2 to 8, or 16", name, bits);
  return static_cast<int>(bits);
}

void read_wide(const Tensor& wide, StateFormat& format) {
  const bool by_row = wide.shape() == Shape{format.heads, format.shape.key_dim};
  if (is_floating(wide.dtype()) || (!by_row && wide.shape() != Shape{format.heads})) {
    reject(
        "wide is {} of shape {}, but must be flags for {} heads, or for their {} rows each: was it "
        "chosen for another model?",
        name_of(wide.dtype()), to_string(wide.shape()), format.heads, format.shape.key_dim);
  }
  const Quantizer& quantizer = format.quantizer;
  if (by_row && (quantizer.axis != Axis::value || quantizer.grid == Grid::dsq))
    reject("wide names rows, so the groups must lie along the value axis");
  if (!by_row && format.wide_bits == kHalfRow) reject("wide_bits is 16, which only rows can be");
  for (const double flag : wide.values())
    (by_row ? format.wide_rows : format.wide_heads).push_back(flag != 0);
}

}  // namespace

StateFormat StateFormat::parse(const TensorMap& inputs, const Settings& options, int64_t heads,
                               const StateShape& shape) {
  StateFormat format{shape, heads, Quantizer::parse(options), width_option(options, "wide_bits")};
  format.quantizer.require_fit(shape);
  if (inputs.contains("wide")) read_wide(inputs.at("wide"), format);
  return format;
}

std::vector<std::string> StateFormat::option_names() {
  std::vector<std::string> names = Quantizer::option_names();
  names.emplace_back("wide_bits");
  return names;
}

Quantizer StateFormat::of_head(int64_t head) const {
  return !wide_heads.empty() && wide_heads[head] ? quantizer.with_bits(wide_bits) : quantizer;
}

std::vector<int> StateFormat::row_bits(int64_t head) const {
  std::vector<int> bits(wide_rows.empty() ? 0 : shape.key_dim);
  for (int64_t row = 0; row < std::ssize(bits); ++row)
    bits[row] = wide_rows[head * shape.key_dim + row] ? wide_bits : quantizer.bits;
  return bits;
}

QuantizedState StateFormat::quantize(std::span<const float> state, int64_t head) const {
  return pace::quantize(state, shape, of_head(head), row_bits(head));
}

std::vector<float> StateFormat::dequantize(const QuantizedState& state, int64_t head) const {
  return pace::dequantize(state, shape, of_head(head), row_bits(head));
}

PoolFormat PoolFormat::parse(const TensorMap& inputs, const Settings& options, int64_t key_heads,
                             int64_t value_heads, const StateShape& shape) {
  const PoolFormat format{StateFormat::parse(inputs, options, value_heads, shape), key_heads,
                          width_option(options, "key_bits"), width_option(options, "value_bits"),
                          options.has("period") ? options.integer("period") : 8};
  if (format.period < 1 || format.period > kLongestPeriod)
    reject("period is {}, and must be from 1 to {}", format.period, kLongestPeriod);
  if (format.states.quantizer.grid == Grid::dsq) reject("a pool's grid is symmetric or affine");
  if (!format.states.wide_rows.empty()) reject("wide names rows, but a pool takes whole heads");
  return format;
}

std::vector<std::string> PoolFormat::option_names() {
  return {"bits", "group", "axis", "grid", "wide_bits", "key_bits", "value_bits", "period"};
}

bool is_packed(const Settings& conventions) {
  for (const auto& [name, value] : conventions) {
    if (name != "layout") reject("unknown convention {}: the only one is layout", name);
  }
  return conventions.has("layout") &&
         convention_choice(conventions, "layout", {"plain", "packed"}) == 1;
}

}  // namespace assay::pace
