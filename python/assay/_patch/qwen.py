"""The layer of transformers' Qwen3.5 and Qwen3-Next."""

from typing import Any

import torch
import transformers
from torch import Tensor
from torch.nn.functional import pad
from transformers.activations import ACT2FN
from transformers.integrations.accelerate import force_accelerate_hooks

from assay._native import InputError
from assay._patch.convolution import SILU, convolve, is_step, step
from assay._patch.layers import Layer, Sizes
from assay._patch.tokens import Rule, Tokens
from assay.ops import gated_norm
from assay.ops._gates import Gates

RELEASE = "transformers 5.27"
PARTS = {
    *("in_proj_qkv", "in_proj_z", "in_proj_b", "in_proj_a", "in_proj_qkvz", "in_proj_ba"),
    *("conv1d", "A_log", "dt_bias", "norm", "out_proj"),
}


def describe(module: Any, kind: type) -> Layer:
    if not hasattr(transformers.Cache, "get_conv_state"):
        raise InputError(f"a patch needs {RELEASE}, and this is {transformers.__version__}")
    sizes = Sizes(module.num_k_heads, module.num_v_heads, module.head_k_dim, module.head_v_dim)
    return Layer(module, sizes, 1, _forward)


def _project(layer: Any, x: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """q, k and v side by side, the output's gate, and the raw b and a."""
    if hasattr(layer, "in_proj_qkv"):
        return layer.in_proj_qkv(x), layer.in_proj_z(x), layer.in_proj_b(x), layer.in_proj_a(x)
    q, k, v, z, b, a = layer.fix_query_key_value_ordering(
        layer.in_proj_qkvz(x), layer.in_proj_ba(x)
    )
    return torch.cat([q.flatten(2), k.flatten(2), v.flatten(2)], dim=-1), z, b, a


def _convolve(layer: Any, x: Tensor, cache: Any, cu_seqlens: Tensor | None) -> Tensor:
    """The causal convolution and its activation, on [B, T, channels]."""
    index, taps, silu = layer.layer_idx, layer.conv_kernel_size, layer.activation in SILU
    past = None if cache is None else cache.get_conv_state(index)
    if past is not None and not cache.is_recording_past(index) and is_step(layer.conv1d, x, past):
        cache.increase_count(index, 0)
        y = step(layer.conv1d, x, past, silu)
    else:
        # A cache that records keeps all that it has seen, which may be fewer tokens than taps.
        past = None if past is None else pad(past, (taps, 0))[..., -taps:]
        if cache is not None:
            cache.update_conv_state(x.mT, index, conv_kernel_size=taps)
        y = convolve(layer.conv1d, x, past, cu_seqlens, silu, False)[0]
    return y if silu else ACT2FN[layer.activation](y)


def _gated_norm(layer: Any, o: Tensor, gate: Tensor) -> Tensor:
    """To [B, T, channels]."""
    norm, gate = layer.norm, gate.reshape(o.shape)
    if norm.activation not in SILU:
        return norm(o, gate).flatten(2)
    return gated_norm(o, gate, norm.weight, norm.variance_epsilon).flatten(2)


def _with_history(
    rule: Rule, tokens: Tokens, state: Tensor | None, count: int
) -> tuple[Tensor, list[Tensor | None]]:
    """Also the state before each of the last `count` tokens, to which a cache can roll back."""
    length = tokens.q.shape[1]
    start, outputs, states = 0, [], []
    for end in range(max(length - count, 1), length + 1):
        o, state = rule(tokens.between(start, end), None if state is None else state.clone(), True)
        outputs.append(o)
        states.append(state)
        start = end
    return torch.cat(outputs, dim=1), states


def _advance(rule: Rule, tokens: Tokens, state: Tensor | None, cache: Any, index: int) -> Tensor:
    if cache is not None and cache.is_recording_past(index):
        o, states = _with_history(rule, tokens, state, cache.get_recurrent_states_to_keep(index))
        cache.update_recurrent_state(states, index)
        return o
    o, after = rule(tokens, state, cache is not None)
    if after is not None and after is not state:
        cache.update_recurrent_state(after, index)
    return o


@force_accelerate_hooks(["conv1d", "norm"])  # type: ignore[untyped-decorator]
def _forward(
    layer: Any,
    rule: Rule,
    hidden_states: Tensor,
    cache: Any = None,
    attention_mask: Tensor | None = None,
    *,
    cache_params: Any = None,  # The older name of `cache`.
    cu_seq_lens_q: Tensor | None = None,
    seq_idx: Tensor | None = None,
    **_for_attention: Any,
) -> Tensor:
    cache, index = cache_params if cache is None else cache, layer.layer_idx
    # Before the convolution, which marks the cache as used.
    state = None if cache is None else cache.get_recurrent_state(index)
    if seq_idx is not None and cu_seq_lens_q is None:
        raise InputError("seq_idx says that the batch is packed, but there is no cu_seq_lens_q")
    continues = state is not None or (cache is not None and cache.is_recording_past(index))
    if cu_seq_lens_q is not None and continues:
        raise InputError("a packed batch cannot continue from a cache, which has one row for it")
    if attention_mask is not None:
        hidden_states = hidden_states * attention_mask[..., None].to(hidden_states.dtype)

    qkv, gate, b, a = _project(layer, hidden_states)
    qkv = _convolve(layer, qkv, cache, cu_seq_lens_q)
    q, k, v = qkv.split([layer.key_dim, layer.key_dim, layer.value_dim], dim=-1)
    tokens = Tokens(
        q.unflatten(-1, (-1, layer.head_k_dim)),
        k.unflatten(-1, (-1, layer.head_k_dim)),
        v.unflatten(-1, (-1, layer.head_v_dim)),
        Gates(a, b, True, layer.A_log, layer.dt_bias, raw_beta=True, double_beta=False),
        cu_seq_lens_q,
    )
    o = _advance(rule, tokens, state, cache, index)
    return layer.out_proj(_gated_norm(layer, o, gate))
