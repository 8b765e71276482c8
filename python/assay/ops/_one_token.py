"""A decode step as FLA's signature has it: on the batch's own states, which stay as they are."""

from typing import Any

import torch
from torch import Tensor

from assay.ops._decode import delta_decode
from assay.ops._launch import FLOATS, is_plain_call, require
from assay.ops._product import Stream, without_batch_axis

# Never freed, since a CUDA graph may hold their addresses.
_counting: dict[tuple[int, torch.device], Tensor] = {}


def slots_in_order(pool: Tensor) -> Tensor:
    """0, 1, 2, …, without a launch of their own on each step."""
    count = pool.shape[0]
    if not pool.is_cuda or not is_plain_call([pool]):
        return torch.arange(count, device=pool.device)
    key = 1 << (count - 1).bit_length(), pool.device
    if key not in _counting:
        if torch.cuda.is_current_stream_capturing():
            return torch.arange(count, device=pool.device)
        # A copy from the host has arrived on return, so any stream may read it.
        _counting[key] = torch.arange(key[0], device="cpu").to(pool.device)
    return _counting[key][:count]


def one_token(
    stream: Stream,
    raw_gates: dict[str, Any],
    scale: float | None,
    initial_state: Tensor | None,
    cu_seqlens: Tensor | None,
    l2norm: bool,
) -> tuple[Tensor, Tensor]:
    batch, length = stream[0].shape[:2]
    q, k, v, g, beta = without_batch_axis(stream, cu_seqlens)
    shape = (q.shape[0], v.shape[1], q.shape[2], v.shape[-1])
    require("initial_state", initial_state, shape, (*FLOATS, torch.float64))
    pool = (
        q.new_zeros(shape, dtype=torch.float32)
        if initial_state is None
        else initial_state.to(torch.float32, copy=True)
    )
    o = delta_decode(
        q,
        k,
        v,
        g if g is None or raw_gates else g.float(),
        beta if beta.dtype == v.dtype else beta.float(),
        pool,
        slots_in_order(pool),
        cu_seqlens=cu_seqlens,
        scale=scale,
        l2norm=l2norm,
        **raw_gates,
    )
    return o.unflatten(0, (batch, length)), pool
