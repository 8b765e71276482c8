"""Confirms what docs/audit.md reports of SGLang, with nothing from assay. It needs a GPU."""

import torch
from sglang.kernels.ops.attention.fla.chunk import chunk_gated_delta_rule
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


def state_after_one_token(offsets: list[int]) -> float:
    """With β = 1 and no decay, the token should write 1 into the last sequence's state."""
    key, count = torch.eye(128)[:1].view(1, 1, 1, 128).bfloat16(), len(offsets) - 1
    states, g = torch.zeros(count, 1, 128, 128), torch.zeros(1, 1, 1)
    slots, bounds = torch.arange(count).int(), torch.tensor(offsets)
    chunk_gated_delta_rule(key, key, key, g, g + 1, None, states, slots, bounds)
    return float(states[-1, 0, 0, 0])


# In this order, so that no buffer still holds the right values from an earlier call.
after_empty, alone = state_after_one_token([0, 0, 1]), state_after_one_token([0, 1])
print(f"a sequence's state alone: {alone}; after an empty sequence: {after_empty}")
assert alone == 1
assert after_empty != 1, "an empty sequence no longer spoils the next"
