// FlashInfer 0.6.9's Hopper prefill, as a plugin. Its Python package would compile 64 variants on
// its first call; this instantiates the two that the workloads need, from the wheel's headers.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cmath>
#include <exception>

#include "assay/core/plugin.h"
#include "flashinfer/flat/prefill/prefill_kernel_delta_rule_sm90.cuh"

namespace {

constexpr int kHeadSize = 128;

int multiprocessors() {
  int device = 0;
  int count = 0;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device);
  return count;
}

template <class Element>
Element* data_of(const assay_call* call, const char* name) {
  return static_cast<Element*>(assay_find_tensor(call, name)->data);
}

template <bool Grouped>
void launch(const assay_call* call) {
  using T = nv_bfloat16;
  const int64_t* q = assay_find_tensor(call, "q")->shape;
  const int64_t* states = assay_find_tensor(call, "final_state")->shape;
  const auto key_heads = static_cast<int>(q[1]);
  const auto heads = static_cast<int>(states[1]);
  flat::launch_delta_rule_prefill_kernel_gbai<Grouped, true, true, false, false,
                                              cutlass::arch::Sm90, T, T, float>(
      static_cast<cudaStream_t>(call->stream), data_of<T>(call, "o"),
      data_of<float>(call, "final_state"), data_of<T>(call, "q"), data_of<T>(call, "k"),
      data_of<T>(call, "v"), nullptr, data_of<float>(call, "g"), data_of<float>(call, "beta"),
      data_of<int64_t>(call, "cu_seqlens"), static_cast<uint8_t*>(call->workspace),
      static_cast<int>(states[0]), key_heads, key_heads, heads, heads, kHeadSize, q[0],
      static_cast<float>(assay_find_option(call, "scale", 1 / std::sqrt(kHeadSize))),
      multiprocessors(), nullptr, nullptr, 0);
}

assay_status run(void* /*context*/, const assay_call* call) {
  try {
    const bool grouped =
        assay_find_tensor(call, "v")->shape[1] > assay_find_tensor(call, "k")->shape[1];
    (grouped ? launch<true> : launch<false>)(call);
    return ASSAY_OK;
  } catch (const std::exception& error) {
    return assay_explain(call, ASSAY_FAILED, error.what());
  }
}

}  // namespace

const assay_plugin* assay_plugin_entry() {
  static const assay_kernel kernel{
      .name = "flashinfer",
      .declaration =
          R"({"op": "delta.prefill", "device": "cuda", "conventions": {"state": "vk", "gate": "linear"},
          "domain": {"dtype": "bf16", "beta_type": "fp32", "index_type": "int64", "key_dim": 128,
                     "value_dim": 128, "updates": 1, "packed": true, "gate": true, "initial_state": false,
                     "l2norm": false, "layout": "contiguous", "lengths": {"min": 1}}})",
      .run = run,
      .context = nullptr,
      // One tensor map for each multiprocessor.
      .workspace_bytes = [](void*, const assay_call*) { return size_t{128} * multiprocessors(); },
      .load_state = nullptr,
      .read_state = nullptr};
  static const assay_plugin plugin{ASSAY_PLUGIN_VERSION, &kernel, 1, nullptr};
  return &plugin;
}
