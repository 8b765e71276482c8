"""A decode step as FLA's signature has it: on the batch's own states, which stay as they are."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from assay.ops._gates import RawGates, gate_tensors
from assay.ops._launch import FLOATS, launch, parameters_of, require, require_stream, with_shortcut
from assay.ops._product import Stream, without_batch_axis


class _Step(NamedTuple):
    """The operator's arguments."""

    q: Tensor
    k: Tensor
    v: Tensor
    g: Tensor | None
    beta: Tensor
    initial_state: Tensor
    cu_seqlens: Tensor | None
    scale: float
    l2norm: bool
    a_log: Tensor | None
    dt_bias: Tensor | None
    double_beta: bool


def _blank_outputs(*arguments: Any) -> tuple[Tensor, Tensor]:
    v, state = arguments[2], arguments[5]
    layout = torch.contiguous_format
    return torch.empty_like(v, memory_format=layout), torch.empty_like(state, memory_format=layout)


def _advance(*arguments: Any) -> tuple[Tensor, Tensor]:
    q, k, v, g, beta, state, cu_seqlens, scale, l2norm, a_log, dt_bias, double_beta = arguments
    require_stream(q, k, v, beta, cu_seqlens)
    o, pool = _blank_outputs(*arguments)
    tensors = {"q": q, "k": k, "v": v, "o": o, "pool": pool, "initial_state": state}
    tensors |= gate_tensors(q, v, g, beta, a_log, dt_bias) | {"cu_seqlens": cu_seqlens}
    options = {"scale": scale, "l2norm": l2norm, "double_beta": double_beta}
    launch("delta-decode", "delta-decode-cpu", tensors, options)
    return o, pool


_operator = torch.library.custom_op(
    "assay::delta_step",
    _advance,
    mutates_args=(),
    schema=f"({parameters_of(_Step)}) -> (Tensor, Tensor)",
)
_operator.register_fake(_blank_outputs)
_run = with_shortcut(_operator, _advance)


def one_token(
    stream: Stream,
    raw: RawGates,
    scale: float | None,
    initial_state: Tensor | None,
    cu_seqlens: Tensor | None,
    l2norm: bool,
) -> tuple[Tensor, Tensor]:
    q, k, v, g, beta = without_batch_axis(stream, cu_seqlens)
    shape = (q.shape[0], v.shape[1], q.shape[2], v.shape[-1])
    require("initial_state", initial_state, shape, (*FLOATS, torch.float64))
    o, state = _run(
        q,
        k,
        v,
        g if g is None or raw.A_log is not None else g.float(),
        beta if beta.dtype == v.dtype else beta.float(),
        q.new_zeros(shape, dtype=torch.float32) if initial_state is None else initial_state.float(),
        cu_seqlens,
        shape[2] ** -0.5 if scale is None else scale,
        l2norm,
        *raw,
    )
    return o.view_as(stream[2]), state
