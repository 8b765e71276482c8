"""A decode step as FLA's signature has it: on the batch's own states, which stay as they are."""

from typing import Any

import torch
from torch import Tensor

from assay.ops._decode import delta_decode
from assay.ops._launch import FLOATS, require
from assay.ops._product import Stream, without_batch_axis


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
    shape = (len(q), v.shape[1], q.shape[2], v.shape[-1])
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
        torch.arange(len(pool), device=pool.device),
        cu_seqlens=cu_seqlens,
        scale=scale,
        l2norm=l2norm,
        **raw_gates,
    )
    return o.unflatten(0, (batch, length)), pool
