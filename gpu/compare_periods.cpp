#include "assay/gpu/compare_periods.h"

#include "assay/gpu/driver.h"

namespace assay::gpu {
namespace {

// In PTX, which the driver compiles, since a check of other people's kernels needs no toolkit.
// A warp takes one period at a time, and each lane counts the changed bits in its share.
constexpr const char* kSource = R"(
.version 6.0
.target sm_50
.address_size 64
.visible .entry compare(.param .u64 p_data, .param .u64 p_period, .param .u64 p_count,
                        .param .u64 p_most) {
  .reg .pred done;
  .reg .b32 thread, threads, size, block, a, b, bits, low;
  .reg .b64 data, period, count, result, lane, index, warps, own, at, place, found, most;
  ld.param.u64 data, [p_data];
  ld.param.u64 period, [p_period];
  ld.param.u64 count, [p_count];
  ld.param.u64 result, [p_most];
  mov.u32 thread, %tid.x;
  mov.u32 size, %ntid.x;
  mov.u32 block, %ctaid.x;
  mov.u32 threads, %nctaid.x;
  mad.lo.u32 thread, block, size, thread;
  mul.lo.u32 threads, threads, size;
  cvt.u64.u32 index, thread;
  cvt.u64.u32 warps, threads;
  and.b64 lane, index, 31;
  shr.u64 index, index, 5;
  shr.u64 warps, warps, 5;
  mov.u64 most, 0;
next_period:
  setp.ge.u64 done, index, count;
  @done bra finish;
  mad.lo.u64 own, index, period, data;
  mov.u64 at, lane;
  mov.u32 bits, 0;
next_byte:
  setp.ge.u64 done, at, period;
  @done bra counted;
  add.u64 place, data, at;
  ld.u8 a, [place];
  add.u64 place, own, at;
  ld.u8 b, [place];
  xor.b32 a, a, b;
  popc.b32 a, a;
  add.u32 bits, bits, a;
  add.u64 at, at, 32;
  bra next_byte;
counted:
  cvt.u32.u64 low, index;
  mov.b64 found, {low, bits};
  setp.eq.u32 done, bits, 0;
  @!done max.u64 most, most, found;
  add.u64 index, index, warps;
  bra next_period;
finish:
  atom.max.u64 found, [result], most;
  ret;
})";

}  // namespace

const char* compare_periods(const void* data, size_t period, size_t count, void* most) {
  static void* kernel = nullptr;
  if (kernel == nullptr) {
    void* module = nullptr;
    if (const char* error = call_in_context("cuModuleLoadData", &module, kSource)) return error;
    if (const char* error = call("cuModuleGetFunction", &kernel, module, "compare")) return error;
  }
  std::array<void*, 4> parameters{static_cast<void*>(&data), &period, &count,
                                  static_cast<void*>(&most)};
  return call_in_context("cuLaunchKernel", kernel, 1024U, 1U, 1U, 256U, 1U, 1U, 0U, driver().stream,
                         parameters.data(), static_cast<void**>(nullptr));
}

}  // namespace assay::gpu
