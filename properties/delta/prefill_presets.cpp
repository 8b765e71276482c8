#include "assay/properties/delta/prefill_presets.h"

namespace assay::delta {

// A domain is what the library documents or checks, and no narrower. Gates of minus infinity are in
// none of them: each subtracts gate sums, and none promises to clamp first.
std::vector<Preset> prefill_presets() {
  return {
      {"fla",
       "flash-linear-attention's chunk_gated_delta_rule and fused_recurrent_gated_delta_rule",
       R"({"device": "cuda", "precision": "tensor-core", "rounds": ["normalised"], "variants": 4,
           "domain": {"dtype": ["bf16", "fp16"], "key_dim": {"max": 256}, "updates": 1,
                      "gate": true, "infinite_gates": false, "tokens": {"min": 1}}})"},
      {"fla-product", "flash-linear-attention's chunk_gated_delta_product",
       R"({"device": "cuda", "precision": "tensor-core", "rounds": ["normalised"], "variants": 4,
           "domain": {"dtype": ["bf16", "fp16"], "key_dim": {"max": 256}, "group": 1,
                      "infinite_gates": false, "tokens": {"min": 1}}})"},
      {"flashqla", "FlashQLA's chunk_gated_delta_rule",
       R"({"device": "cuda", "precision": "tensor-core", "rounds": ["normalised"], "variants": 4,
           "domain": {"dtype": ["bf16", "fp16"], "key_dim": 128, "value_dim": 128, "updates": 1,
                      "gate": true, "infinite_gates": false, "tokens": {"min": 1}}})"},
      {"flashinfer", "FlashInfer's chunk_gated_delta_rule",
       R"({"device": "cuda", "precision": "tensor-core", "rounds": ["normalised"], "variants": 4,
           "conventions": {"state": "vk", "gate": "linear"},
           "domain": {"dtype": ["bf16", "fp16"], "beta_type": "fp32", "key_dim": 128,
                      "value_dim": 128, "updates": 1, "layout": "contiguous",
                      "infinite_gates": false, "tokens": {"min": 1}}})"},
      {"sglang", "SGLang's chunk_gated_delta_rule",
       R"({"device": "cuda", "precision": "tensor-core", "rounds": ["normalised"], "variants": 4,
           "conventions": {"state": "vk"},
           "domain": {"dtype": ["bf16", "fp16"], "key_dim": {"max": 256}, "updates": 1,
                      "gate": true, "infinite_gates": false, "tokens": {"min": 1}}})"},
      {"transformers", "torch_chunk_gated_delta_rule and torch_recurrent_gated_delta_rule",
       R"({"device": "cpu", "precision": "fp32",
           "domain": {"updates": 1, "packed": false, "gate": true, "scale": "default",
                      "infinite_gates": false, "tokens": {"min": 1}}})"},
  };
}

}  // namespace assay::delta
