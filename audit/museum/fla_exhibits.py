"""The kernels of flash-linear-attention."""

from typing import Any

import torch
import torch.nn.functional as F
from exhibit import DEVICE, HALF, Exhibit, randn
from torch import Tensor


def convolution(x: Tensor, weight: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
    history = torch.cat([state, x.mT], -1)
    y = F.conv1d(history[..., 1:], weight[:, None], groups=len(weight))
    return F.silu(y).mT, history[..., x.shape[1] + 1 :]


def fla_convolution(x: Tensor, weight: Tensor, state: Tensor) -> Any:
    from fla.modules.convolution import causal_conv1d

    y, state = causal_conv1d(
        x, weight, initial_state=state, output_final_state=True, activation="silu"
    )
    # No later token reads the oldest column, and FLA gives it no gradient.
    return y, state[..., 1:]


def gated_projection(x: Tensor, gate: Tensor, gain: Tensor, weight: Tensor) -> Tensor:
    return F.linear(F.rms_norm(x, gain.shape, gain, 1e-6) * F.silu(gate), weight)


def fla_gated_projection(x: Tensor, gate: Tensor, gain: Tensor, weight: Tensor) -> Any:
    from fla.modules.fused_norm_gate import rms_norm_swish_gate_linear

    return rms_norm_swish_gate_linear(x, gate, gain, None, weight, None)


def packed_token_shift(x: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor]:
    sequences = x[0].split(offsets.diff().tolist())
    shifted = torch.cat([F.pad(each, (0, 0, 1, 0))[:-1] - each for each in sequences])
    return shifted[None], torch.stack([each[-1] for each in sequences])


def fla_packed_token_shift(x: Tensor, offsets: Tensor) -> Any:
    from fla.modules.token_shift import token_shift

    return token_shift(x, cu_seqlens=offsets, output_cache=True)


def gated_delta_rule(q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor) -> Tensor:
    state, outputs = torch.zeros(()), []
    for q_t, k_t, v_t, g_t, beta_t in zip(
        *(x.float().unbind(1) for x in (q, k, v, g, beta)), strict=True
    ):
        state = state * g_t.exp()[..., None, None]
        correction = beta_t[..., None] * (v_t - (state * k_t[..., None]).sum(-2))
        state = state + k_t[..., None] * correction[..., None, :]
        outputs.append((state * q_t[..., None]).sum(-2) / q.shape[-1] ** 0.5)
    return torch.stack(outputs, 1).to(v.dtype)


def fla_recurrent_gated_delta_rule(q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor) -> Any:
    from fla.ops.gated_delta_rule import fused_recurrent_gated_delta_rule

    return fused_recurrent_gated_delta_rule(q, k, v, g=g, beta=beta)[0]


def _gated_delta_example() -> tuple[Tensor, ...]:
    q, k, v = torch.randn(3, 2, 20, 3, 64, device=DEVICE)
    g, beta = torch.randn(2, 2, 20, 3, device=DEVICE)
    return q.to(HALF), F.normalize(k, dim=-1).to(HALF), v.to(HALF), F.logsigmoid(g), beta.sigmoid()


def _exhibit(name: str, fault: str, *parts: Any, **more: Any) -> Exhibit:
    return Exhibit(name, "fla-core", "0.5.2", "0.6.0", fault, *parts, **more)


EXHIBITS = [
    _exhibit(
        "convolution-short",
        "the causal convolution misplaces the final state's gradient, on fewer tokens than taps",
        fla_convolution,
        convolution,
        lambda: (randn(2, 20, 32), randn(32, 4), randn(2, 32, 4)),
    ),
    _exhibit(
        "gated-norm-projection",
        "the gated norm with a projection leaves the gate out of the projection's gradient",
        fla_gated_projection,
        gated_projection,
        lambda: (randn(8, 64), randn(8, 64), randn(64), randn(24, 64)),
    ),
    _exhibit(
        "token-shift-cache",
        "the token shift does not write the cache of a sequence of one token",
        fla_packed_token_shift,
        packed_token_shift,
        lambda: (randn(1, 20, 32).detach(), torch.tensor([0, 7, 12, 20], device=DEVICE)),
    ),
    _exhibit(
        "recurrent-grid",
        "the recurrent gated delta rule cannot launch above 65,535 sequence-heads",
        fla_recurrent_gated_delta_rule,
        gated_delta_rule,
        _gated_delta_example,
        needs_gpu=True,
    ),
]
