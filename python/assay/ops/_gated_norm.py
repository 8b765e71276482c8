"""delta.gated_norm, with delta.gated_norm_backward for its gradients."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from assay._native import InputError
from assay.ops._launch import FLOATS, launch, require, with_shortcut
from assay.ops._on_host import compute_on_host


def _blank_output(x: Tensor, *_rest: Any) -> Tensor:
    return x.new_empty(x.shape)


def _forward(x: Tensor, gate: Tensor, weight: Tensor, epsilon: float) -> Tensor:
    out = _blank_output(x)
    if x.is_cpu and gate.is_cpu and weight.is_cpu:
        # The reference would take minutes on a real model's prompt.
        normed = functional.rms_norm(x.float(), weight.shape, weight.float(), epsilon)
        return out.copy_(normed * functional.silu(gate.float()))
    tensors = {"x": x, "gate": gate, "weight": weight, "out": out}
    launch("delta-gated-norm", "", tensors, {"epsilon": epsilon})
    return out


def _blank_gradients(*arguments: Any) -> list[Tensor]:
    return [x.new_empty(x.shape) for x in arguments[:3]]


def _backward(
    x: Tensor, gate: Tensor, weight: Tensor, epsilon: float, d_out: Tensor
) -> list[Tensor]:
    inputs = {"x": x, "gate": gate, "weight": weight, "d_out": d_out}
    blanks = _blank_gradients(x, gate, weight)
    gradients = dict(zip(("d_x", "d_gate", "d_weight"), blanks, strict=True))
    if x.is_cpu:
        conventions = {"conventions": {"epsilon": epsilon}}
        compute_on_host("delta.gated_norm_backward", inputs | conventions, gradients)
    else:
        launch("delta-gated-norm-backward", "", inputs | gradients, {"epsilon": epsilon})
    return blanks


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:3])
    ctx.epsilon = inputs[3]


def _differentiate(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
    return *_run_backward(*ctx.saved_tensors, ctx.epsilon, d_out), None


_forward_operator = torch.library.custom_op("assay::gated_norm", _forward, mutates_args=())
_forward_operator.register_fake(_blank_output)
_forward_operator.register_autograd(_differentiate, setup_context=_remember)
_backward_operator = torch.library.custom_op(
    "assay::gated_norm_backward", _backward, mutates_args=()
)
_backward_operator.register_fake(_blank_gradients)
_run_forward = with_shortcut(_forward_operator, _forward)
_run_backward = with_shortcut(_backward_operator, _backward)


def gated_norm(x: Tensor, gate: Tensor, weight: Tensor, epsilon: float = 1e-6) -> Tensor:
    """delta.gated_norm along the last axis, with autograd. `weight` is cast to the type of `x`."""
    if x.dim() == 0 or x.shape[-1] == 0:
        raise InputError(f"x has shape {list(x.shape)}, but must have a last axis of 1 or more")
    if not epsilon > 0:
        raise InputError(f"epsilon is {epsilon}, but must be positive")
    require("x", x, x.shape, FLOATS)
    require("gate", gate, x.shape, [x.dtype])
    require("weight", weight, x.shape[-1:], FLOATS)
    rows = (each.reshape(-1, x.shape[-1]) for each in (x, gate))
    return _run_forward(*rows, weight.to(x.dtype), epsilon).view(x.shape)
