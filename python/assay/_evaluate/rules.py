"""A scheme as a layer's rule: on a window, what serving it token by token would give.

The text is given, so a layer can finish the window before the next begins. Errors pass on from
token to token and from layer to layer, just as they do in generation.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from assay import _native
from assay._arrays import on_host
from assay._native import InputError
from assay._patch.layers import Layer
from assay._patch.states import states_for
from assay._patch.tokens import Rule, Tokens
from assay.ops._gates import Gates
from assay.ops._product import PORTABLE, product_in, without_batch_axis


def unrounded(tokens: Tokens, _state: Tensor | None, _caches: bool) -> tuple[Tensor, None]:
    """In class fp32, since the tensor-core kernels round the state as an operand."""
    return product_in(PORTABLE, tokens.stream(), None, None, None, True)[0], None


def _as_call(tokens: Tokens) -> dict[str, Any]:
    """The tensors of delta.prefill."""
    q, k, v, g, beta = without_batch_axis(tokens.stream(), None)
    offsets = torch.arange(tokens.sequences() + 1) * tokens.q.shape[1]
    tensors = {"q": q, "k": k, "v": v, "g": g, "beta": beta, "cu_seqlens": offsets}
    return {name: on_host(x) for name, x in tensors.items() if x is not None}


def ranking(schemes: Sequence[_native.Scheme], wide: dict[str, list[int]]) -> Rule:
    """Rounds nothing, and notes in `wide` each scheme's wide heads or rows."""

    def rule(tokens: Tokens, state: Tensor | None, caches: bool) -> tuple[Tensor, None]:
        call = _as_call(tokens)
        wide.update({scheme.name: scheme.rank(call) for scheme in schemes})
        return unrounded(tokens, state, caches)

    return rule


def emulated(scheme: _native.Scheme, wide: Sequence[int], prompt: int) -> Rule:
    def rule(tokens: Tokens, _state: Tensor | None, _caches: bool) -> tuple[Tensor, None]:
        o = torch.from_numpy(scheme.emulate(_as_call(tokens), wide, prompt))
        return o.to(tokens.v).view(tokens.v.shape), None

    return rule


def on_kernels(layer: Layer, scheme: _native.Scheme, wide: Sequence[int], prompt: int) -> Rule:
    states = states_for(layer, scheme.name, wide)

    def rule(tokens: Tokens, _state: Tensor | None, _caches: bool) -> tuple[Tensor, None]:
        # As in a decode step, each token's channels lie together.
        q, k, v = (x.contiguous() for x in tokens[:3])
        tokens = tokens._replace(q=q, k=k, v=v)
        state: Tensor | None = states.zeros(tokens.sequences(), q.device)
        start, outputs = 0, []
        for end in range(max(prompt, 1), q.shape[1] + 1):
            o, state = states(tokens.between(start, end), None if end == prompt else state, True)
            outputs.append(o)
            start = end
        return torch.cat(outputs, dim=1), None

    return rule


def has_kernels(
    layer: Layer, scheme: _native.Scheme, wide: Sequence[int], prompt: int, like: Tensor
) -> bool:
    """For the device and type of `like`. Only the kernels know what they cover, so it asks them."""
    key_heads, value_heads, key_dim, value_dim = layer.sizes
    q, v = like.new_zeros(1, 2, key_heads, key_dim), like.new_zeros(1, 2, value_heads, value_dim)
    gates = Gates(None, v.new_zeros(v.shape[:3]), False, None, None, False, False)
    try:
        on_kernels(layer, scheme, wide, min(prompt, 1))(Tokens(q, q, v, gates, None), None, False)
    except InputError:
        return False
    return True
