// The gated delta rule in CUDA, as a plugin: a block for each head, a thread for each value
// channel.
#include "plugin.h"

namespace {

constexpr int kSize = 64;

__global__ void delta_rule(const float* q, const float* k, const float* v, const float* g,
                           const float* beta, int64_t tokens, float* o, float* final_state) {
  float column[kSize] = {};
  for (int64_t at = blockIdx.x; at < tokens * gridDim.x; at += gridDim.x) {
    const float decay = expf(g[at]);
    float missing = v[at * kSize + threadIdx.x];
    for (int i = 0; i < kSize; ++i) missing -= k[at * kSize + i] * (column[i] *= decay);
    float read = 0;
    for (int i = 0; i < kSize; ++i)
      read += q[at * kSize + i] * (column[i] += k[at * kSize + i] * beta[at] * missing);
    o[at * kSize + threadIdx.x] = read / sqrtf(kSize);
  }
  for (int i = 0; i < kSize; ++i)
    final_state[(blockIdx.x * kSize + i) * kSize + threadIdx.x] = column[i];
}

assay_status run(void* /*context*/, const assay_call* call) {
  const auto data = [&](const char* name) {
    return static_cast<float*>(assay_find_tensor(call, name)->data);
  };
  const int64_t* shape = assay_find_tensor(call, "v")->shape;  // [tokens, heads, 64]
  delta_rule<<<shape[1], kSize, 0, static_cast<cudaStream_t>(call->stream)>>>(
      data("q"), data("k"), data("v"), data("g"), data("beta"), shape[0], data("o"),
      data("final_state"));
  const cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? ASSAY_OK
                              : assay_explain(call, ASSAY_FAILED, cudaGetErrorString(error));
}

}  // namespace

const assay_plugin* assay_plugin_entry() {
  static const assay_kernel kernel{"example-cuda", R"({
    "op": "delta.prefill", "device": "cuda", "precision": "fp32",
    "domain": {"dtype": "fp32", "layout": "contiguous", "key_dim": 64, "value_dim": 64,
               "sequences": 1, "group": 1, "updates": 1, "gate": true, "initial_state": false,
               "l2norm": false, "scale": "default"}})",
                                   run};
  static const assay_plugin plugin{ASSAY_PLUGIN_VERSION, &kernel, 1, nullptr};
  return &plugin;
}
