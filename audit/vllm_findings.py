"""Confirms what docs/audit.md reports of vLLM, with nothing from assay. It needs a GPU."""

import torch
from vllm.third_party.flash_linear_attention.ops.fused_recurrent import (
    fused_recurrent_gated_delta_rule,
)

torch.set_default_device("cuda")


def outcome(sequences: int) -> str:
    x, half = torch.full((1, sequences, 1, 16), 0.25), torch.full((1, sequences, 1), 0.5)
    pool, counted = torch.zeros(sequences + 1, 1, 16, 16), torch.arange(sequences + 1)
    try:
        fused_recurrent_gated_delta_rule(
            x, x, x, -half, half, None, pool, True, counted, counted[1:]
        )
    except RuntimeError as error:
        return str(error)
    return "runs"


below, above = outcome(65_535), outcome(65_536)
print(f"65,535 sequences of one head: {below}; 65,536: {above}")
assert below == "runs"
assert "invalid argument" in above, "its grid now takes more"
