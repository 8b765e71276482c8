#include "assay/gpu/stream/requirements.h"

#include <limits>

namespace assay::gpu {

const char* why_malformed(const DeltaInputs& a, const RawGates& raw) {
  if (a.tokens < 0 || a.sequences < 1) return "tokens is negative, or there is no sequence";
  if (a.updates < 1) return "updates must be at least 1";
  if (a.key_heads < 1 || a.value_heads < 1 || a.value_heads % a.key_heads != 0) {
    return "value_heads must be a positive multiple of key_heads";
  }
  if (a.key_dim < 1 || a.key_dim > kLargestHead || a.value_dim < 1 || a.value_dim > kLargestHead) {
    return "key_dim and value_dim must be from 1 to 256";
  }
  if (a.beta_type != FloatType::fp32 && a.beta_type != a.type) {
    return "beta must be fp32, or have the type of q, k and v";
  }
  if (a.cu_seqlens == nullptr && a.tokens % a.sequences != 0) {
    return "without cu_seqlens, tokens must be a multiple of sequences";
  }
  if (a.tokens > 0 && (a.q.data == nullptr || a.k.data == nullptr || a.v.data == nullptr ||
                       a.beta.data == nullptr)) {
    return "q, k, v and beta must not be null";
  }
  if (raw.a.data != nullptr &&
      (raw.a_log == nullptr || raw.dt_bias == nullptr || a.g.data != nullptr)) {
    return "raw gates need A_log and dt_bias, and no g";
  }
  if (a.scale == 0) return "scale is 0: set it, usually to 1/sqrt(key_dim)";
  return nullptr;
}

const char* why_not_hopper(const DeltaInputs& a, bool views_fit) {
  constexpr int64_t kLargestCoordinate = std::numeric_limits<int32_t>::max() - 1024;
  if (a.type == FloatType::fp32) return "the Hopper kernel takes bf16 and fp16";
  if ((a.key_dim != 64 && a.key_dim != 128 && a.key_dim != 256) || a.value_dim % 64 != 0) {
    return "the Hopper kernel takes K of 64, 128 or 256, and V in multiples of 64";
  }
  if (a.updates > 4) return "the Hopper kernel takes up to 4 updates a token";
  const int64_t rows = a.tokens * a.updates;
  if (rows == 0 || rows > kLargestCoordinate ||
      a.sequences * a.value_heads * 8 > kLargestCoordinate) {
    return "the Hopper kernel takes from 1 to 2^31 rows, and up to 2^28 sequences times heads";
  }
  if (!views_fit || !can_map(like_q(a, a.q)) || !can_map(like_k(a, a.k)) ||
      !can_map(like_v(a, a.v))) {
    return "the Hopper kernel needs each head's row of q, k, v and o, and of their gradients, "
           "contiguous and 16-byte aligned";
  }
  if (const char* reason = why_not_portable()) return reason;
  return is_hopper() ? nullptr : "the Hopper kernel needs a Hopper GPU";
}

bool has_workspace(const DeltaSequences& a, size_t bytes) {
  const bool is_usable =
      a.workspace != nullptr && reinterpret_cast<uintptr_t>(a.workspace) % 256 == 0;
  return bytes <= (is_usable ? a.workspace_size : 0);
}

}  // namespace assay::gpu
