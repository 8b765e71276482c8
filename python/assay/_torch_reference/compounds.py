"""Calls that would hide their sums and what cancels in them, so a model takes them step by step."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import get_decompositions

from assay._torch_reference.aten import names_in

_aten = torch.ops.aten
Dimensions = Sequence[int] | None


def _vector_norm(
    x: Tensor, order: float = 2, dim: Dimensions = None, keepdim: bool = False, dtype: Any = None
) -> Tensor:
    if order == 0:
        return x.ne(0).sum(dim, keepdim).to(x)
    if math.isinf(order):
        return (torch.amax if order > 0 else torch.amin)(x.abs(), dim or (), keepdim)
    return x.abs().pow(order).sum(dim, keepdim).pow(1 / order)


def _var_mean(
    x: Tensor, dim: Dimensions = None, *, correction: float | None = None, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    mean = x.mean(dim, True)
    squares = (x - mean).square().sum(dim, keepdim)
    freedom = x.numel() / max(mean.numel(), 1) - (1 if correction is None else correction)
    return squares / max(freedom, 0), mean.reshape(squares.shape)


def _std_mean(*args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
    variance, mean = _var_mean(*args, **kwargs)
    return variance.sqrt(), mean


COMPOUNDS: dict[Any, Callable[..., Any]] = get_decompositions(
    [
        getattr(_aten, name)
        for name in names_in("""
            native_layer_norm native_layer_norm_backward native_group_norm
            native_group_norm_backward native_batch_norm native_batch_norm_backward
            _fused_rms_norm_backward nll_loss_forward nll_loss2d_forward mse_loss mse_loss_backward
            smooth_l1_loss huber_loss binary_cross_entropy binary_cross_entropy_with_logits
            glu_backward addcmul addcdiv lerp linalg_cross
        """)
        if hasattr(_aten, name)
    ]
) | {
    # PyTorch's own decompositions of these end in primitives that are as opaque.
    _aten.linalg_vector_norm.default: _vector_norm,
    _aten.var_mean.correction: _var_mean,
    _aten.var_mean.dim: lambda x, dim, unbiased=True, keepdim=False: _var_mean(
        x, dim, correction=unbiased, keepdim=keepdim
    ),
    _aten.std_mean.correction: _std_mean,
    _aten.var.correction: lambda *args, **kwargs: _var_mean(*args, **kwargs)[0],
    _aten.std.correction: lambda *args, **kwargs: _std_mean(*args, **kwargs)[0],
}
