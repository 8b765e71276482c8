"""Confirms what docs/audit.md reports of SGLang, with nothing from assay. It needs a GPU."""

import torch
from sglang.kernels.ops.attention.fla.fused_recurrent import (
    fused_recurrent_gated_delta_rule_packed_decode,
)

torch.set_default_device("cuda")
SIZE = 16
# With q = k = v = (1, 0, …), a step writes β into a zero state.
qkv, pool = torch.eye(SIZE)[:1].repeat(1, 3).bfloat16(), torch.zeros(1, 1, SIZE, SIZE)
b, zero, out = torch.ones(1, 1).bfloat16(), torch.zeros(1), qkv.new_empty(1, 1, 1, SIZE)
fused_recurrent_gated_delta_rule_packed_decode(qkv, b, b, zero, zero, 1.0, pool, out, zero.int())

stored, beta = pool[0, 0, 0, 0].item(), b.float().sigmoid()
print(f"the fp32 state holds {stored:.6f}, and β is {beta.item():.6f}")
assert stored == beta.bfloat16().item(), "it no longer rounds β to bf16"
