"""PACE's operations, on the packed layout."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from assay import _native
from assay._native import InputError
from assay.ops._gates import gate_tensors
from assay.ops._launch import (
    INDICES,
    launch,
    require,
    require_stream,
    with_shortcut,
    with_whole_rows,
)
from assay.ops._product import without_batch_axis

_STATE_OPTIONS = ("bits", "group", "axis", "grid", "wide_bits")
_POOL_OPTIONS = (*_STATE_OPTIONS, "key_bits", "value_bits", "period")


class PaceFormat:
    """How one layer keeps its states: a scheme, at that layer's sizes, on one device.

    `scheme` is as for `assay drift`: "pace-4", "pace-4-8" or "int4:period=16". `wide_heads` are the
    value heads of 8 bits, as `assay.pace.load_head_choice` gives them for the layer.
    """

    def __init__(
        self,
        scheme: str,
        *,
        key_heads: int,
        value_heads: int,
        key_dim: int = 128,
        value_dim: int = 128,
        wide_heads: Sequence[int] = (),
        device: torch.device | str = "cuda",
    ) -> None:
        self._sizes = [key_heads, value_heads, key_dim, value_dim]
        options, self.state_bytes, self.slot_bytes = _native.packed_format(
            scheme, key_heads, value_heads, key_dim, value_dim, list(wide_heads)
        )
        self._options = [options[name] for name in _POOL_OPTIONS]
        self._is_wide = [head in wide_heads for head in range(value_heads)]
        self.move_to(torch.device(device))

    def move_to(self, device: torch.device) -> None:
        """For tensors on another device from now on. Pools stay where they are."""
        self.device = device
        self._wide = torch.tensor(self._is_wide, device=device) if any(self._is_wide) else None

    def new_pool(self, slots: int) -> Tensor:
        """Each slot holds a zero state."""
        return torch.zeros(slots, self.slot_bytes, dtype=torch.uint8, device=self.device)


def _launch(kernel: str, tensors: dict[str, Tensor | None], options: dict[str, float]) -> None:
    launch(kernel, f"{kernel}-cpu", tensors, options)


def _blank_packed(states: Tensor, _wide: Any, _options: Any, size: int) -> Tensor:
    return states.new_empty(states.shape[0], size, dtype=torch.uint8)


def _quantize(states: Tensor, wide: Tensor | None, options: Sequence[int], size: int) -> Tensor:
    packed = _blank_packed(states, wide, options, size)
    named: dict[str, float] = dict(zip(_STATE_OPTIONS, options, strict=False))
    if len(states) > 0:
        _launch("pace-pack", {"state": states, "wide": wide, "packed": packed}, named)
    return packed


def _blank_states(packed: Tensor, _wide: Any, _options: Any, sizes: Sequence[int]) -> Tensor:
    return packed.new_empty(packed.shape[0], *sizes, dtype=torch.float32)


def _dequantize(
    packed: Tensor, wide: Tensor | None, options: Sequence[int], sizes: Sequence[int]
) -> Tensor:
    states = _blank_states(packed, wide, options, sizes)
    named: dict[str, float] = dict(zip(_STATE_OPTIONS, options, strict=False))
    named |= zip(("heads", "key_dim", "value_dim"), sizes, strict=True)
    if len(states) > 0:
        _launch("pace-unpack", {"packed": packed, "wide": wide, "dequantized": states}, named)
    return states


def _blank_output(_q: Tensor, _k: Tensor, v: Tensor, *_rest: Any) -> Tensor:
    return v.new_empty(v.shape)


def _advance(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor | None,
    beta: Tensor,
    pool: Tensor,
    slots: Tensor,
    wide: Tensor | None,
    cu_seqlens: Tensor | None,
    fresh: Tensor | None,
    options: Sequence[int],
    interval: int | None,
    scale: float,
    l2norm: bool,
    a_log: Tensor | None,
    dt_bias: Tensor | None,
    double_beta: bool,
) -> Tensor:
    """A decode step if `interval` is None, and otherwise a prefill."""
    require_stream(q, k, v, beta, cu_seqlens)
    require("v", v, (len(q), *v.shape[1:]), [v.dtype])
    gates = gate_tensors(q, v, g, beta, a_log, dt_bias, double_beta)
    sequences = len(q) if interval is None else 1 if cu_seqlens is None else len(cu_seqlens) - 1
    require("slots", slots, [sequences], INDICES)
    require("fresh", fresh, [sequences], [torch.bool])
    o = _blank_output(q, k, v)
    tensors = {"q": q, "k": k, "v": v, "o": o, "pool": pool} | gates
    tensors |= {"slots": slots, "wide": wide, "cu_seqlens": cu_seqlens, "fresh": fresh}
    named = dict(zip(_POOL_OPTIONS, options, strict=True)) | {"scale": scale, "l2norm": l2norm}
    if interval is not None:
        # The prefill kernel has no slower one to fall back on.
        tensors |= {name: with_whole_rows(x) for name, x in {"q": q, "k": k, "v": v}.items()}
        _launch("pace-prefill", tensors, named | {"interval": interval})
    elif sequences > 0:
        _launch("pace-decode", tensors, named | {"double_beta": double_beta})
    return o


_quantize_operator = torch.library.custom_op("assay::pace_quantize", _quantize, mutates_args=[])
_quantize_operator.register_fake(_blank_packed)
_dequantize_operator = torch.library.custom_op(
    "assay::pace_dequantize", _dequantize, mutates_args=[]
)
_dequantize_operator.register_fake(_blank_states)
_advance_operator = torch.library.custom_op("assay::pace_advance", _advance, mutates_args=["pool"])
_advance_operator.register_fake(_blank_output)
_run_advance = with_shortcut(_advance_operator, _advance, updated=5)


def pace_quantize(states: Tensor, form: PaceFormat) -> Tensor:
    """From fp32 [N, HV, K, V] to bytes [N, form.state_bytes], which is how a slot starts."""
    require("states", states, (*states.shape[:1], *form._sizes[1:]), [torch.float32])
    return _quantize_operator(states, form._wide, form._options, form.state_bytes)


def pace_dequantize(packed: Tensor, form: PaceFormat) -> Tensor:
    """The inverse. `pool[:, : form.state_bytes]` gives a pool's states as of their last flush."""
    require("packed", packed, (*packed.shape[:1], form.state_bytes), [torch.uint8])
    return _dequantize_operator(packed, form._wide, form._options, form._sizes[1:])


def _scale_for(q: Tensor, v: Tensor, pool: Tensor, form: PaceFormat, scale: float | None) -> float:
    """Also refuses tensors of other sizes than the format's."""
    key_heads, value_heads, key_dim, value_dim = form._sizes
    require("q", q, (*q.shape[:1], key_heads, key_dim), [q.dtype])
    require("v", v, (*v.shape[:1], value_heads, value_dim), [v.dtype])
    require("pool", pool, (*pool.shape[:1], form.slot_bytes), [torch.uint8])
    return key_dim**-0.5 if scale is None else scale


def pace_decode(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor | None,
    beta: Tensor,
    pool: Tensor,
    slots: Tensor,
    form: PaceFormat,
    *,
    A_log: Tensor | None = None,
    dt_bias: Tensor | None = None,
    double_beta: bool = False,
    scale: float | None = None,
    l2norm: bool = False,
) -> Tensor:
    """pace.decode: one token of each sequence. Updates `pool` in place, and returns `o`.

    With `A_log` and `dt_bias`, `g` and `beta` hold the raw gates a and b.
    """
    scale = _scale_for(q, v, pool, form, scale)
    stream = (q, k, v, g, beta, pool, slots, form._wide)
    return _run_advance(
        *stream, None, None, form._options, None, scale, l2norm, A_log, dt_bias, double_beta
    )


def pace_prefill(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor | None,
    beta: Tensor,
    pool: Tensor,
    slots: Tensor,
    form: PaceFormat,
    *,
    cu_seqlens: Tensor | None = None,
    fresh: Tensor | None = None,
    interval: int = 256,
    scale: float | None = None,
    l2norm: bool = False,
) -> Tensor:
    """pace.prefill: one sequence, or those of `cu_seqlens`. Updates `pool`, and returns `o`.

    The tensors may have a batch axis in front, of length 1 with `cu_seqlens`.
    """
    if interval < 1:
        raise InputError(f"interval is {interval}, and must be at least 1")
    batched = q.shape[:2] if q.dim() == 4 else None
    if batched is not None:
        q, k, v, g, beta = without_batch_axis((q, k, v, g, beta), cu_seqlens)
        if batched[0] != 1:
            cu_seqlens = torch.arange(batched[0] + 1, device=q.device) * batched[1]
    scale = _scale_for(q, v, pool, form, scale)
    stream = (q, k, v, g, beta, pool, slots, form._wide)
    o = _run_advance(
        *stream, cu_seqlens, fresh, form._options, interval, scale, l2norm, None, None, False
    )
    return o if batched is None else o.unflatten(0, batched)
