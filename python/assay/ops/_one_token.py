"""A decode step as FLA's signature has it: on the batch's own states, which stay as they are."""

from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from assay._native import InputError
from assay.ops._gates import RawGates, gate_tensors
from assay.ops._launch import FLOATS, launch, parameters_of, require, require_stream, with_shortcut
from assay.ops._product import Stream, without_batch_axis

_BATCHED = frozenset({"q", "k", "v", "o", "g", "beta", "a", "b"})


class _Step(NamedTuple):
    """The operator's arguments. The stream has its batch axis."""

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


@lru_cache(maxsize=256)
def _gate_names(*kinds: tuple[torch.Size, torch.dtype] | None) -> list[str]:
    """Checks a step's shapes and types, and gives the kernel's names for its gates.

    Remembered, because the checks take longer than the kernel.
    """
    tensors: list[Any] = [x and torch.empty(x[0], dtype=x[1], device="meta") for x in kinds]
    q, k, v, g, beta, state, cu_seqlens, a_log, dt_bias = tensors
    rows = without_batch_axis((q, k, v, g, beta), cu_seqlens)
    require_stream(*rows[:3], rows[4], cu_seqlens)
    if cu_seqlens is None and (q.shape[1], v.shape[1]) != (1, 1):
        raise InputError(f"a step takes one token of each sequence, but v has {v.shape[1]}")
    require("initial_state", state, _state_shape(q, v), [torch.float32])
    return list(gate_tensors(rows[0], *rows[2:], a_log, dt_bias))


def _state_shape(q: Tensor, v: Tensor) -> tuple[int, ...]:
    return q.shape[0] * q.shape[1], *v.shape[2:3], q.shape[3], *v.shape[-1:]


def _advance(*arguments: Any) -> tuple[Tensor, Tensor]:
    q, k, v, g, beta, state, cu_seqlens, scale, l2norm, a_log, dt_bias, double_beta = arguments
    inputs = q, k, v, g, beta, state, cu_seqlens, a_log, dt_bias
    names = _gate_names(*[x if x is None else (x.shape, x.dtype) for x in inputs])
    o, pool = _blank_outputs(*arguments)
    tensors = {"q": q, "k": k, "v": v, "o": o, "pool": pool, "initial_state": state}
    tensors.update(zip(names, (g, beta, a_log, dt_bias), strict=False), cu_seqlens=cu_seqlens)
    options = {"scale": scale, "l2norm": l2norm, "double_beta": double_beta}
    launch("delta-decode", "delta-decode-cpu", tensors, options, _BATCHED)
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
    q, k, v, g, beta = stream
    if initial_state is None:
        initial_state = q.new_zeros(_state_shape(q, v), dtype=torch.float32)
    elif initial_state.dtype != torch.float32:
        require("initial_state", initial_state, initial_state.shape, (*FLOATS, torch.float64))
        initial_state = initial_state.float()
    outputs: tuple[Tensor, Tensor] = _run(
        q,
        k,
        v,
        g if g is None or raw.A_log is not None else g.float(),
        beta if beta.dtype == v.dtype else beta.float(),
        initial_state,
        cu_seqlens,
        q.shape[3] ** -0.5 if scale is None else scale,
        l2norm,
        *raw,
    )
    return outputs
