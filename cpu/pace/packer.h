// The packed layout, as the CPU kernels read and write it.
#pragma once

#include "assay/cpu/pace/rounder.h"

namespace assay::pace::cpu {

// Some bytes of one row of `packed` or `pool`, which need not be adjacent.
struct Bytes {
  uint8_t& operator[](int64_t index) const { return first[index * stride]; }
  Bytes operator+(int64_t count) const { return {first + count * stride, stride}; }

  uint8_t* first;
  int64_t stride;
};

// A key or a value in a buffer. One in bf16 has its numbers for codes, and the scale 1.
struct Rounded {
  Floats values() const;

  Floats codes;
  float scale = 1;
};

struct Entry {
  Rounded key;
  Rounded value;
  float gate;
};

class Packer : public Rounder {
 public:
  explicit Packer(const assay_call& call);

  // Throws InputError unless the tensor's rows are those of this format.
  void require_rows(const assay_tensor& tensor) const;
  virtual Bytes row_of(const assay_tensor& tensor, int64_t row) const;

  virtual Quantized read_state(Bytes row, int64_t head) const;
  virtual void write_state(Bytes row, int64_t head, const Quantized& state) const;
  virtual int64_t read_held(Bytes row, int64_t head) const;
  virtual void write_held(Bytes row, int64_t head, int64_t held) const;
  virtual Entry read_entry(Bytes row, int64_t head, int64_t index) const;
  virtual void write_entry(Bytes row, int64_t head, int64_t index, const Entry& entry) const;

  virtual int64_t key_head(int64_t head) const;
  // Where code number `index` of a run starts, in bits.
  virtual int64_t first_bit(int64_t index, int bits) const { return index * bits; }
  // What is added to a signed code.
  virtual int bias(int bits) const { return 1 << (bits - 1); }

 private:
  // Offsets in a row.
  struct StatePlace {
    int bits;
    int64_t codes, scales, zero_points;
  };
  struct BufferPlace {
    int bits;
    int64_t length, scales, codes, pitch;
  };

  int64_t take(int64_t bytes);
  BufferPlace take_buffer(int64_t before, int64_t length, int bits);
  void put_codes(Bytes to, std::span<const float> codes, int bits, int added) const;
  Floats get_codes(Bytes from, int64_t count, int bits, int added) const;
  void put_vector(Bytes row, const BufferPlace& place, int64_t index, const Rounded& x) const;
  Rounded get_vector(Bytes row, const BufferPlace& place, int64_t index) const;

  std::vector<StatePlace> states_;
  std::vector<int64_t> counts_;  // Each is followed by its head's gates.
  std::vector<BufferPlace> values_, keys_;
  int64_t row_bytes_ = 0;
};

}  // namespace assay::pace::cpu
