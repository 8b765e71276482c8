#include "assay/reference/pace/layout.h"

#include "assay/core/error.h"

namespace assay::pace {
namespace {

int64_t aligned(int64_t bytes) { return (bytes + 15) / 16 * 16; }
int64_t bytes_of(int64_t count, int bits) { return (count * bits + 7) / 8; }

// The scales follow what is there, and the codes start on the next multiple of 16.
SlotLayout::Vectors place_vectors(int64_t& end, int64_t period, int64_t length, int bits) {
  const SlotLayout::Vectors vectors{end, aligned(end + (bits == kBf16Bits ? 0 : 2 * period)),
                                    bytes_of(length, bits)};
  end = aligned(vectors.codes + period * vectors.pitch);
  return vectors;
}

}  // namespace

StateLayout::StateLayout(const StateFormat& format) {
  const Quantizer& q = format.quantizer;
  if (q.grid == Grid::dsq || q.fp32_scales || q.free_range || !format.wide_rows.empty())
    reject("the packed layout has no dsq, fp32_scales, free_range or wide rows");
  const int64_t groups = format.shape.size() / q.group;
  for (int64_t head = 0; head < format.heads; ++head) {
    const int bits = format.of_head(head).bits;
    const int64_t scales = bytes + aligned(bytes_of(format.shape.size(), bits));
    heads.push_back({bytes, scales, scales + aligned(2 * groups)});
    bytes =
        heads.back().zero_points + (q.grid == Grid::affine ? aligned(bytes_of(groups, bits)) : 0);
  }
}

SlotLayout::SlotLayout(const PoolFormat& format) : bytes(StateLayout(format.states).bytes) {
  const StateShape& shape = format.states.shape;
  for (int64_t head = 0; head < format.states.heads; ++head) {
    const int64_t held = bytes;
    bytes += 4 + 4 * format.period;
    value_heads.push_back(
        {held, held + 4, place_vectors(bytes, format.period, shape.value_dim, format.value_bits)});
  }
  for (int64_t head = 0; head < format.key_heads; ++head)
    keys.push_back(place_vectors(bytes, format.period, shape.key_dim, format.key_bits));
}

void write_fields(std::span<const uint16_t> fields, int bits, std::byte* to) {
  uint32_t waiting = 0;
  int filled = 0;
  for (const uint16_t field : fields) {
    waiting |= (field & ((1U << bits) - 1)) << filled;
    for (filled += bits; filled >= 8; filled -= 8, waiting >>= 8)
      *to++ = static_cast<std::byte>(waiting);
  }
  if (filled > 0) *to = static_cast<std::byte>(waiting);
}

std::vector<uint16_t> read_fields(const std::byte* from, int64_t count, int bits) {
  std::vector<uint16_t> fields(count);
  uint32_t waiting = 0;
  int filled = 0;
  for (uint16_t& field : fields) {
    for (; filled < bits; filled += 8) waiting |= std::to_integer<uint32_t>(*from++) << filled;
    field = waiting & ((1U << bits) - 1);
    waiting >>= bits;
    filled -= bits;
  }
  return fields;
}

}  // namespace assay::pace
