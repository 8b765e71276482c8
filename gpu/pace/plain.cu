// Every scheme, to and from the plain layout. A block takes one state, a tile of lines at a time,
// and a warp works on one line of the tile.
#include "assay/gpu/pace/packed_head.cuh"
#include "assay/gpu/pace/states.h"
#include "assay/gpu/stream/requirements.h"

namespace assay::gpu {
namespace pace {
namespace {

constexpr int kThreads = 256;
constexpr int kTileLines = 32;
constexpr int kHalfRow = 16;

using Tile = float[kTileLines][kLongestLine + 1];

// The block's state, in the plain tensors.
class Stored {
 public:
  __device__ explicit Stored(const PacePlain& a)
      : a_(a),
        index_(block_sequence() * a.heads + blockIdx.x),
        by_columns_(a.format.axis == PaceAxis::key && a.format.grid != PaceGrid::dsq),
        scales_(a.format.grid == PaceGrid::dsq ? a.key_dim + a.value_dim
                                               : a.key_dim * a.value_dim / a.format.group) {}

  __device__ PaceAxis axis() const { return by_columns_ ? PaceAxis::key : PaceAxis::value; }
  __device__ int lines() const { return by_columns_ ? a_.value_dim : a_.key_dim; }
  __device__ int length() const { return by_columns_ ? a_.key_dim : a_.value_dim; }

  __device__ int bits(int line) const {
    const bool* const wide = a_.format.wide;
    const bool is_wide =
        wide != nullptr && wide[a_.wide_rows ? blockIdx.x * a_.key_dim + line : blockIdx.x];
    return is_wide ? a_.format.wide_bits : a_.format.bits;
  }

  __device__ int16_t& code(int line, int along) const {
    return a_.codes[index_ * a_.key_dim * a_.value_dim + place(line, along, a_.value_dim)];
  }
  __device__ int group_of(int line, int along) const {
    return place(line, along / a_.format.group,
                 by_columns_ ? a_.value_dim : a_.value_dim / a_.format.group);
  }

  __device__ float scale(int group) const {
    return load_float(a_.scales, scale_type(), index_ * scales_ + group);
  }
  __device__ float zero_point(int group) const {
    const int64_t at = index_ * scales_ + group;
    return a_.free_range ? static_cast<float*>(a_.zero_points)[at]
                         : static_cast<int16_t*>(a_.zero_points)[at];
  }
  __device__ void set_group(int group, float scale, float zero_point) const {
    const int64_t at = index_ * scales_ + group;
    store_float(a_.scales, scale_type(), at, scale);
    if (a_.free_range) {
      static_cast<float*>(a_.zero_points)[at] = zero_point;
    } else {
      static_cast<int16_t*>(a_.zero_points)[at] = static_cast<int16_t>(zero_point);
    }
  }

  // visit(line, along) for the tile from line `first`, in the order of memory.
  template <class Visit>
  __device__ void for_each_entry(int first, Visit visit) const {
    const int count = min(kTileLines, lines() - first);
    __syncthreads();
    for (int i = threadIdx.x; i < count * length(); i += kThreads)
      visit(first + (by_columns_ ? i % count : i / length()),
            by_columns_ ? i / count : i % length());
    __syncthreads();
  }

  template <class Visit>
  __device__ void for_each_line(int first, Visit visit) const {
    for (int line = first + threadIdx.x / 32; line < min(first + kTileLines, lines());
         line += kThreads / 32)
      visit(line);
  }

 private:
  __device__ FloatType scale_type() const {
    return a_.fp32_scales ? FloatType::fp32 : FloatType::fp16;
  }
  __device__ int place(int line, int along, int columns) const {
    return by_columns_ ? along * columns + line : line * columns + along;
  }

  const PacePlain& a_;
  int64_t index_;
  bool by_columns_;
  int scales_;
};

// By a warp.
__device__ void rotate(float* x, int length) {
  const int lane = threadIdx.x % 32;
  for (int half = 1; half < length; half *= 2) {
    for (int pair = lane; pair < length / 2; pair += 32) {
      const int i = 2 * pair - (pair & (half - 1));
      const float first = x[i];
      const float second = x[i + half];
      x[i] = first + second;
      x[i + half] = first - second;
    }
    __syncwarp();
  }
  const float factor = 1 / sqrtf(static_cast<float>(length));
  for (int i = lane; i < length; i += 32) x[i] *= factor;
  __syncwarp();
}

// By a warp. Replaces the entries by their codes.
__device__ void quantize_line(const PaceQuantize& a, const Stored& stored, int line, float* x) {
  const int lane = threadIdx.x % 32;
  const int bits = stored.bits(line);
  if (a.rotate && bits != kHalfRow) rotate(x, stored.length());
  for (int first = 0; first < stored.length(); first += a.format.group) {
    const int end = first + a.format.group;
    if (bits == kHalfRow) {
      for (int i = first + lane; i < end; i += 32) x[i] = __half_as_short(__float2half_rn(x[i]));
      if (lane == 0) stored.set_group(stored.group_of(line, first), 1, 0);
      continue;
    }
    Range range = a.free_range ? Range{INFINITY, -INFINITY} : Range{};
    for (int i = first + lane; i < end; i += 32) range.add(x[i]);
    for (int distance = 1; distance < 32; distance *= 2) range.add_lane(distance);
    const GroupGrid grid(range, bits, a.format.grid == PaceGrid::affine, a.fp32_scales,
                         a.free_range);
    for (int i = first + lane; i < end; i += 32) x[i] = grid.code(x[i]);
    if (lane == 0) stored.set_group(stored.group_of(line, first), grid.scale, grid.zero_point);
  }
}

__global__ void __launch_bounds__(kThreads) pace_quantize(const __grid_constant__ PaceQuantize a) {
  __shared__ Tile tile;
  if (block_sequence() >= a.sequences) return;
  const Stored stored(a);
  const PlainHead state(a.states, block_sequence(), blockIdx.x, stored.axis());
  for (int first = 0; first < stored.lines(); first += kTileLines) {
    stored.for_each_entry(first,
                          [&](int line, int i) { tile[line - first][i] = state.at(line, i); });
    stored.for_each_line(first,
                         [&](int line) { quantize_line(a, stored, line, tile[line - first]); });
    stored.for_each_entry(first, [&](int line, int i) {
      stored.code(line, i) = static_cast<int16_t>(tile[line - first][i]);
    });
  }
}

__global__ void __launch_bounds__(kThreads)
    pace_quantize_dsq(const __grid_constant__ PaceQuantize a) {
  __shared__ float column_scales[kLongestLine];
  if (block_sequence() >= a.sequences) return;
  const Stored stored(a);
  const PlainHead state(a.states, block_sequence(), blockIdx.x, PaceAxis::value);
  for (int v = threadIdx.x; v < a.value_dim; v += kThreads) {
    float mean = 0;
    for (int k = 0; k < a.key_dim; ++k) mean += fabsf(state.at(k, v)) * (1.0F / kLongestLine);
    const float root = sqrtf(mean * (static_cast<float>(kLongestLine) / a.key_dim));
    column_scales[v] = isfinite(root) ? stored_scale(root, a.fp32_scales) : NAN;
    stored.set_group(a.key_dim + v, column_scales[v], 0);
  }
  __syncthreads();
  const int lane = threadIdx.x % 32;
  for (int k = threadIdx.x / 32; k < a.key_dim; k += kThreads / 32) {
    float most = 0;
    for (int v = lane; v < a.value_dim; v += 32)
      most = fmaxf(most, fabsf(state.at(k, v)) / column_scales[v]);
    const float r = stored_scale(
        __uint_as_float(__reduce_max_sync(kWholeWarp, __float_as_uint(most))), a.fp32_scales);
    if (lane == 0) stored.set_group(k, r, 0);
    const float top = static_cast<float>((1 << (stored.bits(k) - 1)) - 1);
    for (int v = lane; v < a.value_dim; v += 32) {
      const float steps =
          isnan(column_scales[v]) ? 0 : top * state.at(k, v) / (r * column_scales[v]);
      stored.code(k, v) = static_cast<int16_t>(rintf(fminf(fmaxf(steps, -top), top)));
    }
  }
}

__device__ float value_of(const PacePlain& a, const Stored& stored, int line, int along) {
  const int16_t code = stored.code(line, along);
  const int bits = stored.bits(line);
  if (bits == kHalfRow) return __half2float(__short_as_half(code));
  if (a.format.grid == PaceGrid::dsq)
    return code * stored.scale(line) * stored.scale(a.key_dim + along) /
           static_cast<float>((1 << (bits - 1)) - 1);
  const int group = stored.group_of(line, along);
  return (code - stored.zero_point(group)) * stored.scale(group);
}

__global__ void __launch_bounds__(kThreads) pace_dequantize(const __grid_constant__ PacePlain a) {
  __shared__ Tile tile;
  if (block_sequence() >= a.sequences) return;
  const Stored stored(a);
  const PlainHead state(a.dequantized, block_sequence(), blockIdx.x, stored.axis());
  for (int first = 0; first < stored.lines(); first += kTileLines) {
    stored.for_each_entry(
        first, [&](int line, int i) { tile[line - first][i] = value_of(a, stored, line, i); });
    stored.for_each_line(first, [&](int line) {
      if (a.rotate && stored.bits(line) != kHalfRow) rotate(tile[line - first], stored.length());
    });
    stored.for_each_entry(first,
                          [&](int line, int i) { state.at(line, i) = tile[line - first][i]; });
  }
}

const char* why_not_plain(const PacePlain& a, const void* states) {
  const PaceFormat& f = a.format;
  const bool is_dsq = f.grid == PaceGrid::dsq;
  const int length = f.axis == PaceAxis::key ? a.key_dim : a.value_dim;
  const auto is_width = [](int bits) { return bits >= 2 && bits <= 8; };
  if (a.sequences < 0 || a.heads < 1) return "sequences is negative, or there is no head";
  if (a.key_dim < 1 || a.key_dim > kLongestLine || a.value_dim < 1 || a.value_dim > kLongestLine)
    return "key_dim and value_dim must be from 1 to 256";
  if (!is_width(f.bits) ||
      (f.wide != nullptr && !is_width(f.wide_bits) && !(a.wide_rows && f.wide_bits == kHalfRow)))
    return "a width is from 2 to 8 bits, or 16 for wide rows";
  if (!is_dsq && (f.group < 1 || length % f.group != 0))
    return "the group size does not divide the axis";
  if (a.rotate && (is_dsq || (length & (length - 1)) != 0))
    return "rotate needs groups along an axis of a power of two";
  if (a.wide_rows && (is_dsq || f.axis != PaceAxis::value))
    return "wide rows need groups along the value axis";
  if (a.free_range && f.grid != PaceGrid::affine) return "free_range needs the affine grid";
  if (a.sequences > 0 &&
      (states == nullptr || a.codes == nullptr || a.scales == nullptr || a.zero_points == nullptr))
    return "the states, codes, scales and zero points must not be null";
  return why_not_portable();
}

}  // namespace
}  // namespace pace

const char* why_unsupported(const PaceQuantize& a) { return pace::why_not_plain(a, a.states.data); }
const char* why_unsupported(const PaceDequantize& a) {
  return pace::why_not_plain(a, a.dequantized.data);
}

cudaError_t launch(const PaceQuantize& a, cudaStream_t stream) {
  using namespace pace;
  if (why_unsupported(a) != nullptr) return cudaErrorInvalidValue;
  if (a.sequences == 0) return cudaSuccess;
  (a.format.grid == PaceGrid::dsq
       ? pace_quantize_dsq
       : pace_quantize)<<<grid_of(a.heads, a.sequences), kThreads, 0, stream>>>(a);
  return a.dequantized.data != nullptr ? launch(PaceDequantize{a}, stream) : cudaGetLastError();
}

cudaError_t launch(const PaceDequantize& a, cudaStream_t stream) {
  using namespace pace;
  if (why_unsupported(a) != nullptr) return cudaErrorInvalidValue;
  if (a.sequences > 0) pace_dequantize<<<grid_of(a.heads, a.sequences), kThreads, 0, stream>>>(a);
  return cudaGetLastError();
}

}  // namespace assay::gpu
