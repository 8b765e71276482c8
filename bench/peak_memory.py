"""The memory of one forward and backward pass on B2 and B3, beyond the inputs: ours and FLA's.

Needs a GPU, the assay package and fla-core.
"""

from collections.abc import Callable
from typing import Any

import torch
from assay import ops
from fla.ops.gated_delta_product import chunk_gated_delta_product

BATCH, TOKENS, HEADS, SIZE = 8, 4096, 16, 128


def peak_bytes(function: Callable[..., Any], updates: int) -> int:
    def rows(per_token: int) -> torch.Tensor:
        x = torch.randn(BATCH, TOKENS * per_token, HEADS, SIZE, device="cuda", dtype=torch.bfloat16)
        return torch.nn.functional.normalize(x, dim=-1).requires_grad_()

    q, k, v, d_o = rows(1), rows(updates), rows(updates), rows(1)
    beta = torch.rand(v.shape[:-1], device="cuda", requires_grad=True)
    # The first pass may tune itself, with buffers of its own.
    for _ in range(2):
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        o, _state = function(q, k, v, None, beta, updates, output_final_state=True)
        torch.autograd.grad(o, [q, k, v, beta], d_o)
        del o, _state
    return int(torch.cuda.max_memory_allocated() - before)


if __name__ == "__main__":
    for n in (2, 3):
        ours, theirs = (
            peak_bytes(f, n) / 1e9
            for f in (ops.chunk_gated_delta_product, chunk_gated_delta_product)
        )
        print(
            f"B{n} on an {torch.cuda.get_device_name()}: assay {ours:.2f} GB, FLA {theirs:.2f} GB"
        )
