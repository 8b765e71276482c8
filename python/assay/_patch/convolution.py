"""A layer's nn.Conv1d on our kernel.

The libraries cache its last W inputs as [sequences, channels, W], and never read the oldest.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from assay.ops import causal_conv, causal_conv_step

SILU = ("silu", "swish")


def is_step(module: nn.Conv1d, x: Tensor, past: Tensor) -> bool:
    """Whether `step` can take these tokens, [B, T, channels]."""
    wants_gradients = torch.is_grad_enabled() and any(
        y.requires_grad for y in (x, past, *module.parameters())
    )
    return x.shape[1] == 1 and past.dtype == x.dtype and not wants_gradients


def step(module: nn.Conv1d, x: Tensor, past: Tensor, silu: bool) -> Tensor:
    """Updates `past` in place."""
    return causal_conv_step(x[:, 0], module.weight[:, 0], module.bias, past[..., 1:].mT, silu=silu)[
        :, None
    ]


def convolve(
    module: nn.Conv1d,
    x: Tensor,
    past: Tensor | None,
    cu_seqlens: Tensor | None,
    silu: bool,
    caches: bool,
) -> tuple[Tensor, Tensor | None]:
    y, state = causal_conv(
        x,
        module.weight.squeeze(1),
        module.bias,
        initial_state=None if past is None else past[..., 1:].mT.to(x.dtype),
        cu_seqlens=cu_seqlens,
        silu=silu,
        output_final_state=caches,
    )
    return y, None if state is None else pad(state.mT, (1, 0)).contiguous()
