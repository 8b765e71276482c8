#include <algorithm>

#include "assay/core/error.h"
#include "assay/core/parallel.h"
#include "assay/reference/pace/storage.h"

namespace assay::pace {
namespace {

double load_one(DType dtype, const std::byte* from) {
  double value = 0;
  load_elements(dtype, from, 1, &value);
  return value;
}

void store_one(DType dtype, double value, std::byte* to) { store_elements(dtype, &value, 1, to); }

}  // namespace

struct Pool::VectorPlace {
  DType element_type() const { return bits == kBf16Bits ? DType::bf16 : DType::int8; }

  std::byte* codes;
  std::byte* scale;  // Null for bf16.
  int64_t length;
  int bits;
  bool in_fields;  // Biased and end to end, and not one to an element.
};

TensorTypes Pool::types(const PoolFormat& format, int64_t slots, bool packed) {
  if (packed) return {{"pool", {DType::uint8, {slots, SlotLayout(format).bytes}}}};
  const int64_t heads = format.states.heads;
  TensorTypes types = StateStore::plain_types(format.states, {slots, heads});
  const auto add_vectors = [&](const std::string& name, int64_t count, int64_t length, int bits) {
    types[name + "s"] = {bits == kBf16Bits ? DType::bf16 : DType::int8,
                         {slots, count, format.period, length}};
    if (bits != kBf16Bits) types[name + "_scales"] = {DType::fp16, {slots, count, format.period}};
  };
  add_vectors("key", format.key_heads, format.states.shape.key_dim, format.key_bits);
  add_vectors("value", heads, format.states.shape.value_dim, format.value_bits);
  types["gates"] = {DType::fp32, {slots, heads, format.period}};
  types["held"] = {DType::int32, {slots, heads}};
  return types;
}

std::optional<Pool> Pool::find(const PoolFormat& format, const TensorMap& tensors, bool packed) {
  if (tensors.contains(packed ? "codes" : "pool")) {
    reject("{} belongs to the layout {}", packed ? "codes" : "pool", packed ? "plain" : "packed");
  }
  for (const auto& [name, type] : types(format, 0, packed)) {
    if (!tensors.contains(name)) continue;
    const Shape& shape = tensors.at(name).shape();
    return Pool(format, tensors_like(types(format, shape.empty() ? 0 : shape[0], packed), tensors));
  }
  return std::nullopt;
}

Pool::Pool(const PoolFormat& format, TensorMap tensors)
    : format_(format), tensors_(std::move(tensors)), states_(format.states, tensors_, "pool") {
  if (tensors_.contains("pool")) layout_.emplace(format);
}

Pool Pool::clone() const {
  TensorMap copies;
  for (const auto& [name, tensor] : tensors_) copies[name] = tensor.clone();
  return {format_, copies};
}

Pool Pool::in_layout(bool packed) const {
  if (packed == layout_.has_value()) return *this;
  Pool other(format_, zeros_of(types(format_, slots(), packed)));
  const int64_t heads = format_.states.heads;
  parallel_for(slots() * heads, [&](int64_t index) {
    const int64_t slot = index / heads;
    const int64_t head = index % heads;
    other.write(slot, head, read(slot, head, format_.period));
    other.set_held(slot, head, held(slot, head));
  });
  return other;
}

std::byte* Pool::byte_at(int64_t slot, int64_t offset) const {
  return tensors_.at("pool").bytes().data() + slot * layout_->bytes + offset;
}

std::byte* Pool::held_address(int64_t slot, int64_t head) const {
  if (layout_) return byte_at(slot, layout_->value_heads[head].held);
  return &tensors_.at("held").bytes()[4 * (slot * format_.states.heads + head)];
}

std::byte* Pool::gate_address(int64_t slot, int64_t head, int64_t index) const {
  if (layout_) return byte_at(slot, layout_->value_heads[head].gates + 4 * index);
  return &tensors_.at("gates")
              .bytes()[4 * ((slot * format_.states.heads + head) * format_.period + index)];
}

int64_t Pool::held(int64_t slot, int64_t head) const {
  return static_cast<int64_t>(load_one(DType::int32, held_address(slot, head)));
}

void Pool::set_held(int64_t slot, int64_t head, int64_t held) {
  store_one(DType::int32, static_cast<double>(held), held_address(slot, head));
}

Pool::VectorPlace Pool::place_of(Side side, int64_t slot, int64_t head, int64_t index) const {
  const bool is_key = side == Side::key;
  if (is_key) head /= format_.heads_per_key();
  const StateShape& shape = format_.states.shape;
  const int bits = is_key ? format_.key_bits : format_.value_bits;
  const bool has_scale = bits != kBf16Bits;
  VectorPlace place{nullptr, nullptr, is_key ? shape.key_dim : shape.value_dim, bits,
                    layout_ && has_scale};
  if (layout_) {
    const SlotLayout::Vectors& at =
        is_key ? layout_->keys[head] : layout_->value_heads[head].values;
    place.codes = byte_at(slot, at.codes + index * at.pitch);
    if (has_scale) place.scale = byte_at(slot, at.scales + 2 * index);
    return place;
  }
  const Tensor& codes = tensors_.at(is_key ? "keys" : "values");
  const int64_t vector = (slot * codes.extent(1) + head) * format_.period + index;
  place.codes = &codes.bytes()[vector * place.length * size_of(codes.dtype())];
  if (has_scale)
    place.scale = &tensors_.at(is_key ? "key_scales" : "value_scales").bytes()[2 * vector];
  return place;
}

RoundedVector Pool::read_vector(Side side, int64_t slot, int64_t head, int64_t index) const {
  const VectorPlace at = place_of(side, slot, head, index);
  std::vector<double> codes(at.length);
  if (at.in_fields) {
    std::ranges::transform(read_fields(at.codes, at.length, at.bits), codes.begin(),
                           [&](uint16_t field) { return field - (1 << (at.bits - 1)); });
  } else {
    load_elements(at.element_type(), at.codes, at.length, codes.data());
  }
  return {{codes.begin(), codes.end()},
          at.scale != nullptr ? static_cast<float>(load_one(DType::fp16, at.scale)) : 1};
}

void Pool::write_vector(Side side, int64_t slot, int64_t head, int64_t index,
                        const RoundedVector& x) {
  const VectorPlace at = place_of(side, slot, head, index);
  if (at.scale != nullptr) store_one(DType::fp16, x.scale, at.scale);
  if (at.in_fields) {
    std::vector<uint16_t> fields(at.length);
    std::ranges::transform(x.codes, fields.begin(), [&](float code) {
      return static_cast<uint16_t>(static_cast<int>(code) + (1 << (at.bits - 1)));
    });
    write_fields(fields, at.bits, at.codes);
  } else {
    const std::vector<double> codes(x.codes.begin(), x.codes.end());
    store_elements(at.element_type(), codes.data(), at.length, at.codes);
  }
}

Record Pool::read(int64_t slot, int64_t head, int64_t count) const {
  Record record{states_.read(slot, head), {}};
  for (int64_t i = 0; i < count; ++i) {
    record.entries.push_back(
        {read_vector(Side::key, slot, head, i), read_vector(Side::value, slot, head, i),
         static_cast<float>(load_one(DType::fp32, gate_address(slot, head, i)))});
  }
  return record;
}

void Pool::write(int64_t slot, int64_t head, const Record& record) {
  states_.write(slot, head, record.state);
  set_held(slot, head, std::ssize(record.entries));
  for (int64_t i = 0; i < std::ssize(record.entries); ++i) {
    const Entry& entry = record.entries[i];
    if (head % format_.heads_per_key() == 0) write_vector(Side::key, slot, head, i, entry.key);
    write_vector(Side::value, slot, head, i, entry.value);
    store_one(DType::fp32, entry.gate, gate_address(slot, head, i));
  }
}

}  // namespace assay::pace
