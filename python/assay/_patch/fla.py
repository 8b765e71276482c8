"""flash-linear-attention's GatedDeltaNet and GatedDeltaProduct."""

from functools import partial
from typing import Any

from fla.layers import utils
from torch import Tensor
from torch.nn.functional import silu

from assay._patch.convolution import SILU, convolve, is_step, step
from assay._patch.layers import Layer, Sizes
from assay._patch.tokens import Rule, Tokens
from assay.ops import gated_norm
from assay.ops._gates import Gates

RELEASE = "flash-linear-attention 0.6"
PARTS = {
    *("q_proj", "k_proj", "v_proj", "a_proj", "b_proj", "g_proj", "A_log", "dt_bias"),
    *("q_conv1d", "k_conv1d", "v_conv1d", "o_norm", "o_proj"),
}


def describe(module: Any, kind: type) -> Layer:
    sizes = Sizes(module.num_heads, module.num_v_heads, module.head_k_dim, module.head_v_dim)
    forward = partial(_forward, v_first=kind.__name__ == "GatedDeltaNet")
    return Layer(module, sizes, getattr(module, "num_householder", 1), forward)


def _convolve(
    layer: Any, qkv: list[Tensor], cached: Any, caches: bool, cu_seqlens: Tensor | None
) -> tuple[list[Tensor], tuple[Tensor | None, ...] | None]:
    """The causal convolutions and their activation, and their states."""
    if not layer.use_short_conv:
        return [silu(x) for x in qkv], None

    def one(convolution: Any, x: Tensor, past: Tensor | None) -> tuple[Tensor, Tensor | None]:
        activates = convolution.activation is not None
        if past is not None and caches and cu_seqlens is None and is_step(convolution, x, past):
            return step(convolution, x, past, activates), past
        return convolve(convolution, x, past, cu_seqlens, activates, caches)

    convolutions = (layer.q_conv1d, layer.k_conv1d, layer.v_conv1d)
    states = (None, None, None) if cached is None else cached["conv_state"]
    results = list(map(one, convolutions, qkv, states))
    return [x for x, _ in results], tuple(state for _, state in results)


def _gated_norm(layer: Any, o: Tensor, x: Tensor) -> Tensor:
    """To [B, T, channels]. A norm with no gate, or with another than SiLU, stays FLA's."""
    norm = layer.o_norm
    if not hasattr(layer, "g_proj"):
        return norm(o).flatten(2)
    gate = layer.g_proj(x).reshape(o.shape)
    is_ours = norm.activation in SILU and norm.weight is not None
    return (gated_norm(o, gate, norm.weight, norm.eps) if is_ours else norm(o, gate)).flatten(2)


def _tokens(layer: Any, x: Tensor, qkv: list[Tensor], cu_seqlens: Tensor | None) -> Tokens:
    """A token's updates lie side by side in its channels, and become rows."""
    batch, heads = x.shape[0], layer.num_v_heads
    q, k = (y.reshape(batch, -1, layer.num_heads, layer.head_k_dim) for y in qkv[:2])
    v = qkv[2].reshape(batch, -1, heads, layer.head_v_dim)
    b = layer.b_proj(x).reshape(batch, -1, heads)
    if hasattr(layer, "a_proj"):
        a = layer.a_proj(x)
        gates = Gates(a, b, True, layer.A_log, layer.dt_bias, True, layer.allow_neg_eigval)
    else:
        gates = Gates(None, b, False, None, None, True, layer.allow_neg_eigval)
    return Tokens(q, k, v, gates, cu_seqlens)


def _turned(state: Tensor | None, v_first: bool) -> Tensor | None:
    """Between our K × V and the layer's own shape, so that it can go on from either's cache."""
    return state.mT if v_first and state is not None and state.is_floating_point() else state


def _forward(
    layer: Any,
    rule: Rule,
    hidden_states: Tensor,
    attention_mask: Tensor | None = None,
    past_key_values: Any = None,
    use_cache: bool | None = False,
    output_attentions: bool | None = False,
    *,
    v_first: bool,
    cu_seqlens: Tensor | None = None,
    **_for_attention: Any,
) -> tuple[Tensor, None, Any]:
    batch, length = hidden_states.shape[:2]
    cached = utils.get_layer_cache(layer, past_key_values)
    caches = bool(use_cache) and past_key_values is not None
    x, kept, cu_seqlens = utils.unpad_hidden_states(
        hidden_states, cu_seqlens, attention_mask, length
    )
    qkv = [layer.q_proj(x), layer.k_proj(x), layer.v_proj(x)]
    qkv, conv_state = _convolve(layer, qkv, cached, caches, cu_seqlens)

    state = None if cached is None else _turned(cached["recurrent_state"], v_first)
    # The cache holds a view of our layout, so this copies only what the cache has rearranged.
    state = None if state is None else state.contiguous()
    o, state = rule(_tokens(layer, x, qkv, cu_seqlens), state, caches)
    states = {"recurrent_state": _turned(state, v_first), "conv_state": conv_state}
    utils.update_layer_cache(layer, past_key_values, **states, offset=length)

    y = layer.o_proj(_gated_norm(layer, o, x))
    return utils.repad_hidden_states(y, kept, batch, length), None, past_key_values
