"""The delta rule on a cache's states, in floating point or packed.

A decode step updates them in place, and allocates by shapes alone, so a CUDA graph can hold it.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from assay._native import InputError
from assay._patch.layers import Layer
from assay._patch.tokens import Tokens
from assay.ops import (
    PaceFormat,
    delta_decode,
    pace_decode,
    pace_dequantize,
    pace_prefill,
)
from assay.ops._launch import is_plain_call
from assay.ops._product import product_in, without_batch_axis

_FLOAT_STATES = {"fp32": torch.float32, "bf16": torch.bfloat16}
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


def _unrounded(tokens: Tokens, state: Tensor | None) -> tuple[Tensor, Tensor]:
    g, beta, raw = tokens.gates.fused(tokens.want_gradients(state))
    return product_in("", (*tokens[:3], g, beta), None, state, tokens.cu_seqlens, True, raw)


def _require_own(state: Tensor | None, like: Tensor, name: str) -> None:
    """`like` holds no sequence's state."""
    if state is not None and (state.dtype != like.dtype or state.shape[1:] != like.shape[1:]):
        raise InputError(
            f"the cache holds states of {state.dtype}, each {list(state.shape[1:])}, but the model "
            f"is patched with state={name!r}: start with a new cache"
        )


class FloatStates:
    def __init__(self, layer: Layer, name: str) -> None:
        self._name, self._dtype, self._shape = name, _FLOAT_STATES[name], layer.sizes[1:]

    def zeros(self, sequences: int, device: torch.device) -> Tensor:
        return torch.zeros((sequences, *self._shape), dtype=self._dtype, device=device)

    def __call__(
        self, tokens: Tokens, state: Tensor | None, caches: bool
    ) -> tuple[Tensor, Tensor | None]:
        _require_own(state, self.zeros(0, tokens.q.device), self._name)
        if state is not None and tokens.want_gradients(state):
            state = state.clone()  # The backward pass needs it after the cache is overwritten.
        elif state is not None and caches and tokens.are_as_many_as_sequences():
            return self._step(tokens, state), state
        o, final_state = _unrounded(tokens, state)
        return o, final_state.to(self._dtype) if caches else None

    def _step(self, tokens: Tokens, state: Tensor) -> Tensor:
        g, beta, raw = tokens.gates.fused()
        offsets = tokens.cu_seqlens
        stream = without_batch_axis((tokens.q, tokens.k, tokens.v, g, beta), offsets)
        slots = slots_in_order(state)
        o = delta_decode(*stream, state, slots, cu_seqlens=offsets, l2norm=True, **raw._asdict())
        return o.unflatten(0, tokens.q.shape[:2])


class PackedStates:
    """A state is a slot of a pool: [sequences, bytes]."""

    def __init__(self, layer: Layer, name: str, wide_heads: Sequence[int]) -> None:
        device, sizes = next(layer.module.parameters()).device, layer.sizes._asdict()
        self._name = name
        self._form = PaceFormat(name, **sizes, wide_heads=wide_heads, device=device)
        layer.require_one_update(name)

    def zeros(self, sequences: int, device: torch.device) -> Tensor:
        if device != self._form.device:  # The model has moved since it was patched.
            self._form.move_to(device)
        return self._form.new_pool(sequences)

    def __call__(
        self, tokens: Tokens, state: Tensor | None, caches: bool
    ) -> tuple[Tensor, Tensor | None]:
        if state is None and not caches:
            return _unrounded(tokens, None)[0], None
        _require_own(state, self.zeros(0, tokens.q.device), self._name)
        # Rounding has no gradient, so that of the unrounded rule passes straight through it.
        twin = None
        if tokens.want_gradients(state):
            twin = _unrounded(tokens, None if state is None else self._unpacked(tokens, state))[0]
        if state is None:
            pool = self.zeros(tokens.sequences(), tokens.q.device)
        else:
            pool = state if caches else state.clone()
        with torch.no_grad():
            is_step = state is not None and self._has_one_token_each(tokens)
            o = self._step(tokens, pool) if is_step else self._prefill(tokens, pool)
        return o if twin is None else o + (twin - twin.detach()), pool if caches else None

    def _has_one_token_each(self, tokens: Tokens) -> bool:
        offsets = tokens.cu_seqlens
        if not tokens.are_as_many_as_sequences():
            return False
        return offsets is None or bool((offsets.diff() == 1).all())

    def _step(self, tokens: Tokens, pool: Tensor) -> Tensor:
        g, beta, raw = tokens.gates.fused()
        stream = without_batch_axis((*tokens[:3], g, beta), None)
        o = pace_decode(
            *stream, pool, slots_in_order(pool), self._form, l2norm=True, **raw._asdict()
        )
        return o.unflatten(0, tokens.q.shape[:2])

    def _prefill(self, tokens: Tokens, pool: Tensor) -> Tensor:
        slots, offsets = slots_in_order(pool), tokens.cu_seqlens
        return pace_prefill(
            *tokens.stream(), pool, slots, self._form, cu_seqlens=offsets, l2norm=True
        )

    @torch.no_grad()  # type: ignore[untyped-decorator]
    def _unpacked(self, like: Tokens, pool: Tensor) -> Tensor:
        """A token that neither decays nor writes flushes the buffers of a copy."""
        q, v = (x.new_zeros(pool.shape[0], 1, *x.shape[2:]) for x in (like.q, like.v))
        beta, copy = v.new_zeros(v.shape[:3]), pool.clone()
        pace_prefill(q, q, v, None, beta, copy, slots_in_order(copy), self._form, l2norm=True)
        return pace_dequantize(copy[:, : self._form.state_bytes], self._form)


def states_for(layer: Layer, name: str, wide_heads: Sequence[int]) -> FloatStates | PackedStates:
    """Raises InputError for a scheme that no kernel keeps."""
    if not isinstance(name, str):
        raise InputError(f"state is {name!r}, but must be a name, such as 'bf16' or 'pace-4'")
    if name not in _FLOAT_STATES:
        return PackedStates(layer, name, wide_heads)
    if wide_heads:
        raise InputError(f"state {name} has no wide heads, so it takes no heads")
    return FloatStates(layer, name)
