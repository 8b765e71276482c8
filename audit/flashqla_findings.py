"""Confirms what docs/audit.md reports of FlashQLA, with nothing from assay. It needs a GPU."""

import torch
from flash_qla import chunk_gated_delta_rule

torch.set_default_device("cuda")


def outcome(heads: int, offsets: list[int]) -> str:
    x, half = torch.full((1, 8, heads, 128), 0.05).bfloat16(), torch.full((1, 8, heads), 0.5)
    bounds = torch.tensor(offsets) if offsets else None
    try:
        chunk_gated_delta_rule(x, x, x, -half, half, cu_seqlens=bounds)
    except Exception as error:
        return f"{type(error).__name__}: {str(error).splitlines()[0]}"
    return "runs"


full, empty, odd = outcome(2, [0, 4, 8]), outcome(2, [0, 0, 8]), outcome(3, [])
print(f"two sequences: {full}\nan empty sequence: {empty}\nthree heads: {odd}")
assert full == "runs"
assert "invalid sequence lengths" in empty, "it now takes an empty sequence"
assert "no available layout" in odd, "it now compiles for three heads"
