// The faults of pace.quantize and pace.dequantize.
#include "assay/cpu/pace/state_kernel.h"
#include "assay/fuzz/pace/planted.h"
#include "assay/fuzz/pace/storage_faults.h"

namespace assay::pace::planted {
namespace {

using namespace cpu;

struct CodesBeforeScale : StateKernel {
  using StateKernel::StateKernel;
  float steps(float x, const Grid& grid) const override {
    const bool in_range = grid.exact_scale > 0x1p-24F && grid.exact_scale < 65504;
    return x / (in_range ? grid.exact_scale : grid.scale);
  }
};

struct TiesAway : StateKernel {
  using StateKernel::StateKernel;
  float nearest(float x) const override { return std::round(x); }
};

struct Reciprocal : StateKernel {
  using StateKernel::StateKernel;
  float steps(float x, const Grid& grid) const override { return x * (1 / grid.scale); }
};

struct LowestCodeUsed : StateKernel {
  using StateKernel::StateKernel;
  Range codes_of(int bits, bool affine) const override {
    const Range codes = StateKernel::codes_of(bits, affine);
    return {affine ? codes.low : codes.low - 1, codes.high};
  }
};

struct NanPassedOver : StateKernel {
  using StateKernel::StateKernel;
  Range range_of(std::span<const float> x) const override {
    Floats numbers(x.begin(), x.end());
    std::ranges::replace_if(numbers, [](float entry) { return std::isnan(entry); }, 0.0F);
    return StateKernel::range_of(numbers);
  }
};

struct ValuesFromExactScale : StateKernel {
  using StateKernel::StateKernel;
  float value_of(float code, const Grid& grid) const override {
    return format.dsq || std::isnan(grid.scale) ? StateKernel::value_of(code, grid)
                                                : (code - grid.zero_point) * grid.exact_scale;
  }
};

struct DsqWithoutRoot : StateKernel {
  using StateKernel::StateKernel;
  float column_scale(const Floats& state, int64_t column) const override {
    return std::pow(StateKernel::column_scale(state, column), 2.0F);
  }
};

struct ZeroPointIgnored : StateKernel {
  using StateKernel::StateKernel;
  float value_of(float code, const Grid& grid) const override { return code * grid.scale; }
};

struct ZeroPointAfterScale : StateKernel {
  using StateKernel::StateKernel;
  float value_of(float code, const Grid& grid) const override {
    return code * grid.scale - grid.zero_point;
  }
};

struct SubnormalScaleAsZero : StateKernel {
  using StateKernel::StateKernel;
  float value_of(float code, const Grid& grid) const override {
    return grid.scale < 0x1p-14F ? 0 : StateKernel::value_of(code, grid);
  }
};

struct ProductInFp16 : StateKernel {
  using StateKernel::StateKernel;
  float value_of(float code, const Grid& grid) const override {
    return round_to_fp16(StateKernel::value_of(code, grid));
  }
};

struct ScaleThroughBf16 : StateKernel {
  using StateKernel::StateKernel;
  float value_of(float code, const Grid& grid) const override {
    return (code - grid.zero_point) * round_to_bf16(grid.scale);
  }
};

struct ScalesTransposed : StateKernel {
  using StateKernel::StateKernel;
  int64_t plain_group(int64_t group) const override { return group; }
};

struct WideRowsIgnored : StateKernel {
  using StateKernel::StateKernel;
  int bits_of(int64_t head, int64_t line) const override {
    return format.wide_rows.empty() ? StateKernel::bits_of(head, line) : format.bits;
  }
};

struct RowsOfFirstHead : StateKernel {
  using StateKernel::StateKernel;
  int bits_of(int64_t head, int64_t line) const override {
    return StateKernel::bits_of(format.wide_rows.empty() ? head : 0, line);
  }
};

struct RotatesEachGroup : StateKernel {
  using StateKernel::StateKernel;
  void rotate(std::span<float> line) const override {
    for (size_t first = 0; first < line.size(); first += format.group)
      StateKernel::rotate(line.subspan(first, format.group));
  }
};

struct StateOffsetWraps : StateKernel {
  using StateKernel::StateKernel;
  int64_t offset_of(const StridedView& states, int64_t sequence, int64_t head, int64_t row,
                    int64_t column) const override {
    return static_cast<int32_t>(states.offset(sequence, head, row, column));
  }
};

struct AdjacentStateRows : StateKernel {
  using StateKernel::StateKernel;
  int64_t offset_of(const StridedView& states, int64_t sequence, int64_t head, int64_t row,
                    int64_t column) const override {
    return states.offset(sequence, head) + row * format.value_dim + column;
  }
};

struct FourHeadsAtMost : StateKernel {
  using StateKernel::StateKernel;
  void write_values(int64_t sequence, int64_t head, const Floats& values) const override {
    if (head < 4) StateKernel::write_values(sequence, head, values);
  }
};

struct WholeTilesOnly : StateKernel {
  using StateKernel::StateKernel;
  int64_t offset_of(const StridedView& states, int64_t sequence, int64_t head, int64_t row,
                    int64_t column) const override {
    const int64_t covered = std::max<int64_t>(format.value_dim / 32, 1) * 32;
    return states.offset(sequence, head, row, std::min(column, covered - 1));
  }
};

template <class Steps>
constexpr Run kQuantize = run<Steps, &StateKernel::run_quantize>;
template <class Steps>
constexpr Run kDequantize = run<Steps, &StateKernel::run_dequantize>;

template <auto Step>
std::vector<Fault> shared_faults() {
  using Base = StateKernel;
  return {
      {"limits", "offset-wraps", "an entry's offset has 32 bits", run<StateOffsetWraps, Step>},
      {"limits", "row-offset-wraps", "a packed row's offset has 32 bits",
       run<RowOffsetWraps<Base>, Step>, true},
      {"strides", "adjacent-state-rows", "a state's rows are taken to be adjacent",
       run<AdjacentStateRows, Step>},
      {"strides", "adjacent-packed-rows", "the packed rows are taken to be adjacent",
       run<AdjacentRows<Base>, Step>, true},
      {"transposition", "wrong-axis", "groups lie along the value axis, whatever axis says",
       run<WrongAxis<Base>, Step>},
      {"transposition", "scales-transposed", "the key axis's scales go column by column",
       run<ScalesTransposed, Step>},
      {"packing", "swapped-nibbles", "a byte's first code is in its high half",
       run<SwappedNibbles<Base>, Step>, true},
      {"packing", "bias-one-less", "int4 codes are stored plus 7, not plus 8",
       run<BiasOneLess<Base>, Step>, true},
      {"widths", "wide-rows-ignored", "every row has the narrow width", run<WideRowsIgnored, Step>},
      {"widths", "rows-of-first-head", "every head has the wide rows of head 0",
       run<RowsOfFirstHead, Step>},
      {"conventions", "rotate-ignored", "rotate is accepted and ignored",
       run<Ignores<Base, &Format::rotate>, Step>},
      {"conventions", "rotates-each-group", "the rotation spans a group, not a line",
       run<RotatesEachGroup, Step>},
      {"tails", "four-heads", "heads past the fourth get no values", run<FourHeadsAtMost, Step>},
      {"tails", "whole-tiles", "columns past the last tile of 32 are left out",
       run<WholeTilesOnly, Step>}};
}

}  // namespace

const Planting& quantize_planting() {
  using Base = StateKernel;
  static const Planting planting{
      "pace.quantize",
      "pace-quantize-",
      kQuantize<Base>,
      false,
      PrecisionClass::fp32,
      {"deterministic"},
      merged({{"quantizers", "empty-group", "an empty group has the scale 0, and its codes are 0/0",
               kQuantize<EmptyGroupDivides<Base>>},
              {"quantizers", "codes-before-scale", "codes are made before the scale is rounded",
               kQuantize<CodesBeforeScale>},
              {"quantizers", "ties-away", "ties round away from zero", kQuantize<TiesAway>},
              {"quantizers", "reciprocal", "a reciprocal stands in for the division",
               kQuantize<Reciprocal>},
              {"quantizers", "normal-scales-only", "a subnormal scale is raised to a normal one",
               kQuantize<NormalScalesOnly<Base>>},
              {"quantizers", "uncapped-scale", "a scale overflows fp16",
               kQuantize<UncappedScale<Base>>},
              {"quantizers", "range-without-zero", "the affine range need not hold 0",
               kQuantize<RangeWithoutZero<Base>>},
              {"quantizers", "lowest-code-used", "the symmetric grid goes down to -8, not -7",
               kQuantize<LowestCodeUsed>},
              {"quantizers", "nan-passed-over", "a group's maximum ignores NaN",
               kQuantize<NanPassedOver>},
              {"quantizers", "values-from-exact-scale", "dequantized has the unrounded scale",
               kQuantize<ValuesFromExactScale>},
              {"quantizers", "dsq-without-root", "DSQ's column scale is the mean itself",
               kQuantize<DsqWithoutRoot>},
              {"widths", "wide-heads-ignored", "every head has the narrow width",
               kQuantize<WideHeadsIgnored<Base>>},
              {"conventions", "free-range-ignored", "free_range is accepted and ignored",
               kQuantize<Ignores<Base, &Format::free_range>>},
              {"conventions", "fp32-scales-ignored", "scales pass through fp16 all the same",
               kQuantize<Ignores<Base, &Format::fp32_scales>>}},
             shared_faults<&StateKernel::run_quantize>()),
      correct_quantizers()};
  return planting;
}

const Planting& dequantize_planting() {
  static const Planting planting{
      "pace.dequantize",
      "pace-dequantize-",
      kDequantize<StateKernel>,
      false,
      PrecisionClass::fp32,
      {"deterministic"},
      merged({{"quantizers", "zero-point-ignored", "a value is c·s", kDequantize<ZeroPointIgnored>},
              {"quantizers", "zero-point-after-scale", "a value is c·s − z",
               kDequantize<ZeroPointAfterScale>},
              {"quantizers", "subnormal-scale-as-zero", "a subnormal scale is flushed to 0",
               kDequantize<SubnormalScaleAsZero>},
              {"narrowing", "product-in-fp16", "a value is formed in fp16",
               kDequantize<ProductInFp16>},
              {"narrowing", "scale-through-bf16", "a scale passes through bf16",
               kDequantize<ScaleThroughBf16>}},
             shared_faults<&StateKernel::run_dequantize>()),
      correct_dequantizers()};
  return planting;
}

}  // namespace assay::pace::planted
