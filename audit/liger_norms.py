"""Liger's norms, with the tensors of ncp.layer_norm and ncp.rms_norm."""

from collections.abc import Callable

import torch
from liger_kernel.transformers.functional import liger_layer_norm, liger_rms_norm
from torch import Tensor

EPSILON = 1e-6


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return liger_layer_norm(x, weight, bias, EPSILON)


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return liger_rms_norm(x, weight, EPSILON, in_place=False)


def gradients(norm: Callable[..., Tensor], d_out: Tensor, *inputs: Tensor) -> tuple[Tensor, ...]:
    leaves = [x.detach().requires_grad_() for x in inputs]
    with torch.enable_grad():
        return torch.autograd.grad(norm(*leaves), leaves, d_out)


def layer_norm_backward(
    x: Tensor, weight: Tensor, bias: Tensor, d_out: Tensor
) -> tuple[Tensor, ...]:
    return gradients(layer_norm, d_out, x, weight, bias)


def rms_norm_backward(x: Tensor, weight: Tensor, d_out: Tensor) -> tuple[Tensor, ...]:
    return gradients(rms_norm, d_out, x, weight)
