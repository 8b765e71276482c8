"""Confirms what docs/audit.md reports of FlashQLA, with nothing from assay. It needs a GPU."""

import torch
from flash_qla import chunk_gated_delta_rule

torch.set_default_device("cuda")
torch.manual_seed(0)
HEADS, SIZE = 2, 128
q, k, v = torch.nn.functional.normalize(torch.randn(3, 1, 8, HEADS, SIZE), dim=-1).bfloat16()
half = torch.full((1, 8, HEADS), 0.5)


def prefill(offsets: list[int], values: torch.Tensor) -> torch.Tensor:
    return chunk_gated_delta_rule(q, k, values, -half, half, cu_seqlens=torch.tensor(offsets))[0]


spoilt = v.clone()
spoilt[:, 4:] = torch.nan
clean, beside_nan = (prefill([0, 4, 8], values)[:, :4] for values in (v, spoilt))
print("NaN in the first sequence's output:", *(x.isnan().sum().item() for x in (clean, beside_nan)))
try:
    prefill([0, 0, 8], v)
except ValueError as error:
    print("an empty sequence:", error)
else:
    raise AssertionError("it now takes an empty sequence")
