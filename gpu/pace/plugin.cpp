// The PACE kernels, offered to the checker through the same header as anyone's.
#include "assay/gpu/pace/plugin.h"

#include <array>

#include "assay/gpu/pace/decode.h"
#include "assay/gpu/pace/prefill.h"
#include "assay/gpu/pace/states.h"
#include "assay/gpu/stream/binding.h"

namespace assay::gpu {
namespace {

int option(const assay_call& call, const char* name, int usual = 0) {
  return static_cast<int>(std::clamp(assay_find_option(&call, name, usual), -1.0, 0x1p30));
}

template <class Element = void>
Element* data_of(const assay_call& call, const char* name) {
  const assay_tensor* tensor = assay_find_tensor(&call, name);
  return tensor != nullptr ? static_cast<Element*>(tensor->data) : nullptr;
}

PaceFormat format_of(const assay_call& call) {
  const PaceFormat usual;
  return {option(call, "bits", usual.bits),
          option(call, "group", usual.group),
          static_cast<PaceAxis>(option(call, "axis")),
          static_cast<PaceGrid>(option(call, "grid")),
          option(call, "wide_bits", usual.wide_bits),
          data_of<const bool>(call, "wide")};
}

// Bytes that are not adjacent become a row that is not aligned, which a kernel refuses.
PackedRows rows_of(const assay_call& call, const char* name) {
  const assay_tensor& rows = *assay_find_tensor(&call, name);
  return {static_cast<std::byte*>(rows.data) + (rows.strides[1] == 1 ? 0 : 1), rows.shape[0],
          rows.shape[1], rows.strides[0]};
}

template <class Arguments>
Arguments states_of(const assay_call& call, const char* name) {
  const assay_tensor& states = *assay_find_tensor(&call, name);
  Arguments a;
  static_cast<PaceStates&>(a) = {states.shape[0], static_cast<int>(states.shape[1]),
                                 static_cast<int>(states.shape[2]),
                                 static_cast<int>(states.shape[3]), format_of(call)};
  return a;
}

template <class Arguments>
Arguments packing_of(const assay_call& call) {
  const char* name = std::is_same_v<Arguments, PacePack> ? "state" : "dequantized";
  auto a = states_of<Arguments>(call, name);
  bind(call, name, a.states);
  a.packed = rows_of(call, "packed");
  return a;
}

template <class Arguments>
Arguments plain_of(const assay_call& call) {
  auto a = states_of<Arguments>(call, "codes");
  const assay_tensor* wide = assay_find_tensor(&call, "wide");
  a.wide_rows = wide != nullptr && wide->rank == 2;
  a.rotate = option(call, "rotate") != 0;
  a.fp32_scales = option(call, "fp32_scales") != 0;
  a.free_range = option(call, "free_range") != 0;
  a.codes = data_of<int16_t>(call, "codes");
  a.scales = data_of(call, "scales");
  a.zero_points = data_of(call, "zero_points");
  bind(call, "dequantized", a.dequantized);
  if constexpr (std::is_same_v<Arguments, PaceQuantize>) bind(call, "state", a.states);
  return a;
}

template <class Arguments>
Arguments pool_of(const assay_call& call) {
  const assay_tensor& slots = *assay_find_tensor(&call, "slots");
  const PaceBuffer usual;
  Arguments a;
  bind_inputs(call, a);
  bind(call, "o", a.o);
  a.sequences = slots.shape[0];
  static_cast<PacePool&>(a) = {
      format_of(call),
      {option(call, "key_bits", usual.key_bits), option(call, "value_bits", usual.value_bits),
       option(call, "period", usual.period)},
      rows_of(call, "pool"),
      slots.data,
      index_type(slots)};
  if constexpr (std::is_same_v<Arguments, PacePrefill>) {
    a.fresh = data_of<const bool>(call, "fresh");
    a.interval = option(call, "interval", static_cast<int>(a.interval));
    a.workspace = call.workspace;
    a.workspace_size = call.workspace_bytes;
  } else {
    a.raw = raw_gates_of(call);
  }
  return a;
}

}  // namespace

std::span<const assay_kernel> pace_kernels() {
#define ASSAY_DECLARE(op, precision, layout, promises, domain)                           \
  R"({"op": ")" op R"(", "device": "cuda", "precision": ")" precision                    \
  R"(", "conventions": {)" layout R"(}, "promises": ["deterministic", "graph")" promises \
  R"(], "domain": {)" domain "}}"
#define ASSAY_PACKED R"("layout": "packed")"
#define ASSAY_WIDTHS \
  R"("bits": [4, 8], "wide_bits": 8, "group_size": [32, 64, 128], "grid": ["symmetric", "affine"],)"
#define ASSAY_SIZES \
  R"("key_dim": {"multiple_of": 32, "max": 256}, "value_dim": {"multiple_of": 32, "max": 256})"
#define ASSAY_BUFFER R"("key_bits": [4, 8, 16], "value_bits": [4, 8, 16], "period": {"max": 32},)"
#define ASSAY_PACKING      \
  ASSAY_WIDTHS ASSAY_SIZES \
      R"(, "wide": ["none", "heads"], "rotate": false, "fp32_scales": false, "free_range": false)"
#define ASSAY_ANY R"("key_dim": {"max": 256}, "value_dim": {"max": 256})"
  static constexpr std::array kKernels{
      offer<plain_of<PaceQuantize>>("pace-quantize",
                                    ASSAY_DECLARE("pace.quantize", "fp32", "", "", ASSAY_ANY)),
      offer<plain_of<PaceDequantize>>("pace-dequantize",
                                      ASSAY_DECLARE("pace.dequantize", "fp32", "", "", ASSAY_ANY)),
      offer<packing_of<PacePack>>(
          "pace-pack", ASSAY_DECLARE("pace.quantize", "fp32", ASSAY_PACKED, "", ASSAY_PACKING)),
      offer<packing_of<PaceUnpack>>(
          "pace-unpack", ASSAY_DECLARE("pace.dequantize", "fp32", ASSAY_PACKED, "", ASSAY_PACKING)),
      offer<pool_of<PacePrefill>>(
          "pace-prefill",
          ASSAY_DECLARE(
              "pace.prefill", "tensor-core", ASSAY_PACKED,
              R"(, "batch-invariant", "interval-invariant")",
              ASSAY_WIDTHS ASSAY_BUFFER
              R"("axis": "key", "interval": {"multiple_of": 64}, "dtype": ["bf16", "fp16"],)"
              R"( "key_dim": [64, 128, 256], "value_dim": {"multiple_of": 64, "max": 256})")),
      offer<pool_of<PaceDecode>>(
          "pace-decode",
          ASSAY_DECLARE("pace.decode", "fp32", ASSAY_PACKED, R"(, "batch-invariant")",
                        ASSAY_WIDTHS ASSAY_BUFFER ASSAY_SIZES))};
  return kKernels;
}

}  // namespace assay::gpu
