// Confirms what docs/audit.md reports of FlashInfer 0.6.9, with nothing from assay. It needs a
// Hopper GPU. With DATA as the folder flashinfer/data of the unpacked wheel:
//
//   nvcc -std=c++20 -O3 -gencode=arch=compute_90a,code=sm_90a -use_fast_math -DFLAT_SM90A_ENABLED
//     --expt-relaxed-constexpr -I$DATA/include -I$DATA/cutlass/include
//     -I$DATA/cutlass/tools/util/include docs/examples/flashinfer_findings.cu -o findings
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "flashinfer/flat/prefill/prefill_kernel_delta_rule_sm90.cuh"

namespace {

using Bf16 = nv_bfloat16;
constexpr int kSize = 128;
constexpr int kChunk = 64;

void require(cudaError_t error) {
  if (error == cudaSuccess) return;
  std::fprintf(stderr, "%s\n", cudaGetErrorString(error));
  std::exit(2);
}

// The program is short, so nothing is freed.
template <class T>
T* filled(int count, T value) {
  T* data = nullptr;
  require(cudaMallocManaged(&data, count * sizeof(T)));
  std::fill_n(data, count, value);
  return data;
}

template <class T>
int count_not_finite(const T* data, int count) {
  return std::count_if(data, data + count,
                       [](T x) { return !std::isfinite(static_cast<float>(x)); });
}

// Runs a sequence of `length` tokens and then one of a single token, which has `value` in one
// element of `tensor`. Says whether the results of the first are finite.
bool first_stays_finite(int length, const std::string& tensor, float value) {
  const int tokens = length + 1;
  Bf16* q = filled<Bf16>(tokens * kSize, 0.0625F);
  Bf16* k = filled<Bf16>(tokens * kSize, 0.0625F);
  Bf16* v = filled<Bf16>(tokens * kSize, 1.0F);
  float* decay = filled(tokens, 0.9F);
  float* beta = filled(tokens, 0.5F);
  if (tensor == "q") q[length * kSize] = value;
  if (tensor == "k") k[length * kSize] = value;
  if (tensor == "v") v[length * kSize] = value;
  if (tensor == "g") decay[length] = value;
  if (tensor == "beta") beta[length] = value;
  int64_t* cu_seqlens = filled<int64_t>(3, 0);
  cu_seqlens[1] = length;
  cu_seqlens[2] = tokens;

  int multiprocessors = 0;
  require(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0));
  uint8_t* tensor_maps = nullptr;
  require(cudaMalloc(&tensor_maps, 128 * multiprocessors));
  Bf16* o = filled<Bf16>(tokens * kSize, NAN);
  float* states = filled<float>(2 * kSize * kSize, NAN);
  flat::launch_delta_rule_prefill_kernel_gbai<false, true, true, false, false, cutlass::arch::Sm90,
                                              Bf16, Bf16, float>(
      nullptr, o, states, q, k, v, nullptr, decay, beta, cu_seqlens, tensor_maps, 2, 1, 1, 1, 1,
      kSize, tokens, 1.0F, multiprocessors, nullptr, nullptr, 0);
  require(cudaDeviceSynchronize());

  const int outputs = count_not_finite(o, length * kSize);
  const int entries = count_not_finite(states, kSize * kSize);
  std::printf("%2d tokens, then %4s = %3g: o[0] = %4g. Not finite: %4d of o, %5d of the state\n",
              length, tensor.c_str(), value, static_cast<float>(o[0]), outputs, entries);
  return outputs + entries == 0;
}

}  // namespace

int main() {
  bool as_reported = true;
  for (const int length : {1, kChunk - 1, kChunk, kChunk + 1}) {
    as_reported &= first_stays_finite(length, "v", 2);
    for (const std::string tensor : {"q", "k", "v", "g", "beta"}) {
      const bool leaks = length % kChunk != 0 && (tensor == "k" || tensor == "v");
      for (const float value : {NAN, INFINITY}) {
        as_reported &= first_stays_finite(length, tensor, value) != leaks;
      }
    }
  }
  std::puts(as_reported ? "As reported." : "This is not what docs/audit.md reports.");
  return as_reported ? 0 : 1;
}
