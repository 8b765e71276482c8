// Where each part lies in the packed layout of docs/pace.md. All offsets and sizes are in bytes.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "assay/reference/pace/format.h"

namespace assay::pace {

// The states of one sequence.
struct StateLayout {
  struct Head {
    int64_t codes;
    int64_t scales;
    int64_t zero_points;
  };

  // Throws InputError for a format that has no packed form.
  explicit StateLayout(const StateFormat& format);

  std::vector<Head> heads;
  int64_t bytes = 0;
};

// One slot. It starts with its states.
struct SlotLayout {
  // A run of `period` vectors, and their scales unless they are bf16.
  struct Vectors {
    int64_t scales;
    int64_t codes;
    int64_t pitch;
  };
  struct ValueHead {
    int64_t held;
    int64_t gates;
    Vectors values;
  };

  explicit SlotLayout(const PoolFormat& format);

  std::vector<ValueHead> value_heads;
  std::vector<Vectors> keys;
  int64_t bytes = 0;
};

// Fields of up to 16 bits lie end to end, from the lowest bit of the first byte.
void write_fields(std::span<const uint16_t> fields, int bits, std::byte* to);
std::vector<uint16_t> read_fields(const std::byte* from, int64_t count, int bits);

}  // namespace assay::pace
