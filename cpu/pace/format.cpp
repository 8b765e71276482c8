#include "assay/cpu/pace/format.h"

#include <bit>

#include "assay/core/error.h"
#include "assay/core/strided_view.h"

namespace assay::pace::cpu {
namespace {

constexpr double kLongest = 0x1p62;

int64_t option_in(const assay_call& call, const char* name, double fallback, double least,
                  double most) {
  const double value = assay_find_option(&call, name, fallback);
  const bool fits = value >= least && value <= most;
  if (!fits) reject("{} is {}, and must be from {} to {}", name, value, least, most);
  return static_cast<int64_t>(value);
}

bool flag_of(const assay_call& call, const char* name) {
  return assay_find_option(&call, name, 0) != 0;
}

int width_of(const assay_call& call, const char* name) {
  if (assay_find_option(&call, name, 8) == kUnquantized) return kUnquantized;
  return static_cast<int>(option_in(call, name, 8, 2, 8));
}

void read_sizes(const assay_call& call, Format& format) {
  if (const StridedView k(call, "k"); k) {
    const StridedView v(call, "v");
    format.heads = v.extent(1);
    format.key_heads = k.extent(1);
    format.key_dim = k.extent(2);
    format.value_dim = v.extent(2);
    if (format.key_heads < 1 || format.heads % format.key_heads != 0)
      reject("v has {} heads, which is no multiple of k's {}", format.heads, format.key_heads);
    return;
  }
  const StridedView states(call, StridedView(call, "state") ? "state" : "dequantized");
  format.heads = states.extent(1);
  format.key_dim = states.extent(2);
  format.value_dim = states.extent(3);
}

void read_wide(const assay_call& call, Format& format) {
  format.wide_heads.resize(format.heads);
  const StridedView wide(call, "wide");
  if (!wide) return;
  const bool by_row = assay_find_tensor(&call, "wide")->rank == 2;
  if (wide.extent(0) != format.heads || (by_row && wide.extent(1) != format.key_dim))
    reject("wide does not fit {} heads: was it chosen for another model?", format.heads);
  if (by_row && (format.along_keys || format.dsq))
    reject("wide names rows, so the groups must lie along the value axis");
  if (!by_row && format.wide_bits == kUnquantized)
    reject("wide_bits is 16, which only rows can be");
  for (int64_t head = 0; head < format.heads; ++head) {
    format.wide_heads[head] = !by_row && wide(head) != 0;
    for (int64_t row = 0; by_row && row < format.key_dim; ++row)
      format.wide_rows.push_back(wide(head, row) != 0);
  }
}

}  // namespace

Format::Format(const assay_call& call)
    : bits(static_cast<int>(option_in(call, "bits", 4, 2, 8))),
      group(option_in(call, "group", 64, 1, kLongest)),
      along_keys(option_in(call, "axis", 0, 0, 1) == 0),
      affine(option_in(call, "grid", 0, 0, 2) == 1),
      dsq(option_in(call, "grid", 0, 0, 2) == 2),
      rotate(flag_of(call, "rotate")),
      fp32_scales(flag_of(call, "fp32_scales")),
      free_range(flag_of(call, "free_range")),
      wide_bits(width_of(call, "wide_bits")),
      key_bits(width_of(call, "key_bits")),
      value_bits(width_of(call, "value_bits")),
      period(option_in(call, "period", 8, 1, 256)),
      interval(option_in(call, "interval", 256, 1, kLongest)) {
  read_sizes(call, *this);
  read_wide(call, *this);
  const char* axis = along_keys ? "key" : "value";
  if (!dsq && line_length() % group != 0) {
    reject("the group size {} does not divide the {} axis, which has {} entries", group, axis,
           line_length());
  }
  if (rotate && !std::has_single_bit(static_cast<uint64_t>(line_length())))
    reject("rotate needs a power of two along the {} axis", axis);
}

}  // namespace assay::pace::cpu
