"""delta.decode."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from assay._fla_options import log_gate, step_size
from assay.ops._decode_gradients import Twin
from assay.ops._gates import gate_tensors
from assay.ops._launch import (
    INDICES,
    launch,
    parameters_of,
    require,
    require_stream,
    with_shortcut,
)


class _Step(NamedTuple):
    """The operator's arguments."""

    q: Tensor
    k: Tensor
    v: Tensor
    g: Tensor | None
    beta: Tensor
    pool: Tensor
    slots: Tensor
    cu_seqlens: Tensor | None
    fresh: Tensor | None
    token_slots: Tensor | None
    a_log: Tensor | None
    dt_bias: Tensor | None
    scale: float
    l2norm: bool
    double_beta: bool


def _blank_output(q: Tensor, _k: Tensor, v: Tensor, *_rest: Any) -> Tensor:
    return v.new_empty(q.shape[0], *v.shape[1:])


def _checked_gates(step: _Step) -> dict[str, Tensor | None]:
    q, k, v, g, beta, pool, slots, cu_seqlens, fresh, token_slots, a_log, dt_bias = step[:12]
    require_stream(q, k, v, beta, cu_seqlens)
    tokens, heads = q.shape[0], v.shape[1]
    sequences = tokens if cu_seqlens is None else len(cu_seqlens) - 1
    require(
        "pool",
        pool,
        (*pool.shape[:1], heads, q.shape[2], v.shape[2]),
        [torch.float32, torch.bfloat16],
    )
    require("slots", slots, [sequences], INDICES)
    require("fresh", fresh, [sequences], [torch.bool])
    require("token_slots", token_slots, [tokens], INDICES)
    return gate_tensors(q, v, g, beta, a_log, dt_bias, step.double_beta)


def _decode(*arguments: Any) -> Tensor:
    step = _Step(*arguments)
    tensors: dict[str, Any] = (
        step._asdict() | {"g": None, "beta": None, "a_log": None} | _checked_gates(step)
    )
    tensors["o"] = _blank_output(*arguments)
    options = {name: tensors.pop(name) for name in ("scale", "l2norm", "double_beta")}
    if step.slots.numel() > 0:
        launch("delta-decode", "delta-decode-cpu", tensors, options)
    return tensors["o"]


_operator = torch.library.custom_op(
    "assay::delta_decode",
    _decode,
    mutates_args=["pool"],
    schema=f"({parameters_of(_Step, 'pool')}) -> Tensor",
)
_operator.register_fake(_blank_output)
_run = with_shortcut(_operator, _decode, _Step._fields.index("pool"))


def delta_decode(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor | None,
    beta: Tensor,
    pool: Tensor,
    slots: Tensor,
    *,
    cu_seqlens: Tensor | None = None,
    fresh: Tensor | None = None,
    token_slots: Tensor | None = None,
    A_log: Tensor | None = None,
    dt_bias: Tensor | None = None,
    double_beta: bool = False,
    scale: float | None = None,
    l2norm: bool = False,
) -> Tensor:
    """delta.decode. Updates `pool` in place, and returns `o`.

    With `A_log` and `dt_bias`, `g` and `beta` hold the raw gates a and b. Gradients pass from step
    to step only through a `pool` that requires them. There are none with `token_slots`.
    """
    scale = q.shape[-1] ** -0.5 if scale is None else scale
    tensors = (q, k, v, g, beta, pool, slots, cu_seqlens, fresh, token_slots, A_log, dt_bias)
    options = (scale, l2norm, double_beta)
    wanted = torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in tensors)
    if not wanted or token_slots is not None or 0 in (len(slots), len(pool)):
        return _run(*tensors, *options)
    _checked_gates(_Step(*tensors, *options))
    if g is not None and A_log is not None and dt_bias is not None:
        g, beta = log_gate(g, A_log, dt_bias), step_size(beta, double_beta)
    twin = Twin((q, k, v, g, beta), pool, slots, cu_seqlens, fresh, scale, l2norm)
    o = _run(*(None if x is None else x.detach() for x in tensors), *options)
    return twin.attach(o, pool)
