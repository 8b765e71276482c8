// Quantized states and pools in a call's tensors, in the plain layout or the packed one.
// Copies of these classes share the tensors' elements. Different heads may be written side by side.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "assay/reference/pace/layout.h"

namespace assay::pace {

using TensorTypes = std::map<std::string, std::pair<DType, Shape>>;

TensorMap zeros_of(const TensorTypes& types);
// Those of `tensors` that `types` names, converted if need be. Throws InputError if one is missing,
// or has another shape or kind of type.
TensorMap tensors_like(const TensorTypes& types, const TensorMap& tensors);

// Plain: "codes", "scales" and "zero_points". Packed: one tensor, with a sequence to a row.
class StateStore {
 public:
  // `leading` are the axes before K × V, of which the last counts heads.
  static TensorTypes plain_types(const StateFormat& format, const Shape& leading);

  // `tensors` have those types, unless `packed_name` names one of them.
  StateStore(StateFormat format, const TensorMap& tensors, const std::string& packed_name);

  QuantizedState read(int64_t sequence, int64_t head) const;
  void write(int64_t sequence, int64_t head, const QuantizedState& state);

 private:
  StateFormat format_;
  std::optional<StateLayout> layout_;
  Tensor codes_, scales_, zero_points_;  // If packed, the first holds all.
};

// Its value is codes × scale. A bf16 vector has its numbers for codes, and the scale 1.
struct RoundedVector {
  std::vector<float> codes;
  float scale = 1;
};

struct Entry {
  RoundedVector key;
  RoundedVector value;
  float gate = 0;  // The sum of the log gates since the last flush, this token's included.
};

// What a slot holds for one value head.
struct Record {
  QuantizedState state;
  std::vector<Entry> entries;
};

class Pool {
 public:
  static TensorTypes types(const PoolFormat& format, int64_t slots, bool packed);
  // Nothing if the tensors include no pool. Throws InputError if they include a malformed one.
  static std::optional<Pool> find(const PoolFormat& format, const TensorMap& tensors, bool packed);

  // With these tensors, which have the right types.
  Pool(const PoolFormat& format, TensorMap tensors);

  const PoolFormat& format() const { return format_; }
  const TensorMap& tensors() const { return tensors_; }
  int64_t slots() const { return tensors_.begin()->second.extent(0); }
  Pool clone() const;
  // The same contents in either layout, with the buffers' unused places.
  Pool in_layout(bool packed) const;

  // As stored, so perhaps out of range.
  int64_t held(int64_t slot, int64_t head) const;
  void set_held(int64_t slot, int64_t head, int64_t held);
  // With the first `count` entries, held or not.
  Record read(int64_t slot, int64_t head, int64_t count) const;
  Record read(int64_t slot, int64_t head) const { return read(slot, head, held(slot, head)); }
  // The first value head of each key head writes the keys.
  void write(int64_t slot, int64_t head, const Record& record);

 private:
  enum class Side : uint8_t { key, value };

  std::byte* byte_at(int64_t slot, int64_t offset) const;
  RoundedVector read_vector(Side side, int64_t slot, int64_t head, int64_t index) const;
  void write_vector(Side side, int64_t slot, int64_t head, int64_t index, const RoundedVector& x);
  // Of its log gate, in either layout.
  std::byte* gate_address(int64_t slot, int64_t head, int64_t index) const;
  std::byte* held_address(int64_t slot, int64_t head) const;

  struct VectorPlace;
  VectorPlace place_of(Side side, int64_t slot, int64_t head, int64_t index) const;

  PoolFormat format_;
  TensorMap tensors_;
  StateStore states_;
  std::optional<SlotLayout> layout_;
};

}  // namespace assay::pace
