// The CPU kernels' quantizer, in steps that a planted fault overrides one at a time.
#pragma once

#include <span>

#include "assay/cpu/pace/format.h"

namespace assay::pace::cpu {

struct Range {
  float low;
  float high;
};

// The numbers that one group's codes stand for.
struct Grid {
  float exact_scale = 1;
  float scale = 1;
  float zero_point = 0;
};

// One head's state. Codes and groups go line by line. DSQ's codes go row by row, and its grids are
// the rows' and then the columns'. An fp16 row has its numbers for codes.
struct Quantized {
  Floats codes;
  std::vector<Grid> grids;
};

class Rounder {
 public:
  explicit Rounder(const assay_call& call) : format(call) {}
  Rounder(const Rounder&) = delete;
  Rounder& operator=(const Rounder&) = delete;
  virtual ~Rounder() = default;

  // States are K × V, row by row.
  virtual Quantized quantize(const Floats& state, int64_t head) const;
  virtual Floats dequantize(const Quantized& quantized, int64_t head) const;

  virtual int bits_of(int64_t head, int64_t line) const;
  // Where in a state a line has its entry number `place`.
  virtual int64_t index_of(int64_t line, int64_t place) const;
  virtual void rotate(std::span<float> line) const;

  virtual Grid round_group(std::span<const float> x, int bits, bool affine,
                           std::span<float> codes) const;
  virtual Range range_of(std::span<const float> x) const;
  virtual Range codes_of(int bits, bool affine) const;
  virtual float kept_scale(float exact) const;
  virtual float steps(float x, const Grid& grid) const { return x / grid.scale; }
  virtual float nearest(float x) const;
  virtual float clamped(float code, const Range& codes) const;
  virtual float value_of(float code, const Grid& grid) const;
  // DSQ's scale for a column, before it is rounded.
  virtual float column_scale(const Floats& state, int64_t column) const;

  Format format;

 private:
  Quantized quantize_dsq(const Floats& state, int bits) const;
  Floats dequantize_dsq(const Quantized& quantized, int bits) const;
};

}  // namespace assay::pace::cpu
