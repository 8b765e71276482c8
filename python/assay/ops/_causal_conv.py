"""delta.conv, with delta.conv_backward for its gradients."""

from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from assay._native import InputError
from assay.ops._launch import FLOATS, INDICES, launch, parameters_of, require, with_shortcut
from assay.ops._on_host import compute_on_host


class _Problem(NamedTuple):
    """The first arguments of each operator."""

    x: Tensor
    weight: Tensor
    bias: Tensor | None
    initial_state: Tensor | None
    cu_seqlens: Tensor | None
    sequences: int
    silu: bool

    def state_shape(self) -> tuple[int, ...]:
        return self.sequences, self.weight.shape[1] - 1, self.x.shape[1]

    def offsets(self) -> Tensor:
        if self.cu_seqlens is not None:
            return self.cu_seqlens
        return torch.arange(self.sequences + 1, device="cpu") * (len(self.x) // self.sequences)

    def checked(self) -> dict[str, Tensor | None]:
        x, weight, bias, initial_state, cu_seqlens = self[:5]
        require("x", x, x.shape, FLOATS)
        require("weight", weight, (x.shape[1], max(weight.shape[1], 1)), [x.dtype])
        require("bias", bias, x.shape[1:], [x.dtype])
        require("initial_state", initial_state, self.state_shape(), [x.dtype])
        require("cu_seqlens", cu_seqlens, [max(self.sequences + 1, 2)], INDICES)
        offsets = None if cu_seqlens is None else cu_seqlens.int()
        return dict(zip(self._fields[:4], self, strict=False)) | {"cu_seqlens": offsets}

    def options(self) -> dict[str, float]:
        return {"silu": self.silu, "sequences": self.sequences}


def _convolve_on_host(problem: _Problem, out: Tensor, final_state: Tensor | None) -> None:
    """The reference would take minutes on a real model's prompt."""
    x, weight, bias, states = problem[:4]
    states = x.new_zeros(problem.state_shape()) if states is None else states
    for i, (begin, end) in enumerate(pairwise(problem.offsets().tolist())):
        rows = torch.cat([states[i], x[begin:end]]).float()
        y = sum(rows[j : j + len(x[begin:end])] * tap for j, tap in enumerate(weight.T))
        y = y if bias is None else y + bias
        out[begin:end] = functional.silu(y) if problem.silu else y
        if final_state is not None:
            final_state[i] = rows[len(rows) - states.shape[1] :]


def _convolve(problem: _Problem, out: Tensor, final_state: Tensor | None) -> None:
    tensors = problem.checked() | {"out": out, "final_state": final_state}
    if all(x is None or x.is_cpu for x in tensors.values()):
        _convolve_on_host(problem, out, final_state)
    else:
        launch("delta-conv", "", tensors, problem.options())


def _blank_outputs(*arguments: Any) -> tuple[Tensor, Tensor]:
    """Without `output_final_state`, the state is empty."""
    problem, keeps_state = _Problem(*arguments[:-1]), arguments[-1]
    x = problem.x
    return x.new_empty(x.shape), x.new_empty(problem.state_shape() if keeps_state else 0)


def _forward(*arguments: Any) -> tuple[Tensor, Tensor]:
    out, final_state = _blank_outputs(*arguments)
    _convolve(_Problem(*arguments[:-1]), out, final_state if arguments[-1] else None)
    return out, final_state


def _blank_step(x: Tensor, *_rest: Any) -> Tensor:
    return x.new_empty(x.shape)


def _step(*arguments: Any) -> Tensor:
    problem, out = _Problem(*arguments), _blank_step(*arguments)
    if problem.sequences > 0:
        _convolve(problem, out, problem.initial_state)
    return out


def _blank_gradients(*arguments: Any) -> list[Tensor]:
    return [x.new_empty(x.shape) for x in arguments[:4] if x is not None]


def _backward(*arguments: Any) -> list[Tensor]:
    problem, (d_out, d_final_state) = _Problem(*arguments[:-2]), arguments[-2:]
    inputs = problem.checked() | {"d_out": d_out, "d_final_state": d_final_state}
    names = [f"d_{name}" for name in problem._fields[:4] if inputs[name] is not None]
    gradients = dict(zip(names, _blank_gradients(*arguments), strict=True))
    if problem.x.is_cpu:
        options = {"silu": problem.silu, "output_final_state": d_final_state is not None}
        inputs["cu_seqlens"] = problem.offsets()
        compute_on_host("delta.conv_backward", inputs | options, gradients)
    else:
        launch("delta-conv-backward", "", inputs | gradients, problem.options())
    return list(gradients.values())


def _remember(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*inputs[:5])
    *ctx.options, ctx.keeps_state = inputs[5:]


def _differentiate(ctx: Any, d_out: Tensor, d_final_state: Tensor) -> tuple[Tensor | None, ...]:
    saved, d_state = ctx.saved_tensors, d_final_state if ctx.keeps_state else None
    gradients = iter(_run_backward(*saved, *ctx.options, d_out, d_state))
    return *(None if x is None else next(gradients) for x in saved[:4]), *[None] * 4


_forward_operator = torch.library.custom_op(
    "assay::causal_conv",
    _forward,
    mutates_args=(),
    schema=f"({parameters_of(_Problem)}, bool output_final_state) -> (Tensor, Tensor)",
)
_forward_operator.register_fake(_blank_outputs)
_forward_operator.register_autograd(_differentiate, setup_context=_remember)
_backward_operator = torch.library.custom_op(
    "assay::causal_conv_backward",
    _backward,
    mutates_args=(),
    schema=f"({parameters_of(_Problem)}, Tensor d_out, Tensor? d_final_state) -> Tensor[]",
)
_backward_operator.register_fake(_blank_gradients)
_step_operator = torch.library.custom_op(
    "assay::causal_conv_step",
    _step,
    mutates_args=["initial_state"],
    schema=f"({parameters_of(_Problem, 'initial_state')}) -> Tensor",
)
_step_operator.register_fake(_blank_step)
_run_forward = with_shortcut(_forward_operator, _forward)
_run_backward = with_shortcut(_backward_operator, _backward)
_run_step = with_shortcut(_step_operator, _step, _Problem._fields.index("initial_state"))


def _parameters(x: Tensor, weight: Tensor, bias: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """In the type of x, as autocast would make them."""
    if x.dim() not in (2, 3) or weight.dim() != 2:
        raise InputError(
            f"x and weight have shapes {list(x.shape)} and {list(weight.shape)}, "
            "but must be [T, d] or [B, T, d], and [d, W]"
        )
    return weight.to(x.dtype), None if bias is None else bias.to(x.dtype)


def causal_conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    initial_state: Tensor | None = None,
    cu_seqlens: Tensor | None = None,
    silu: bool = True,
    output_final_state: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """delta.conv, with autograd. Returns the output, and the final state if it is asked for.

    `x` may have a batch axis in front, of length 1 with `cu_seqlens`.
    """
    parameters = _parameters(x, weight, bias)
    sequences = x.shape[0] if x.dim() == 3 else 1
    if cu_seqlens is not None:
        if sequences != 1:
            raise InputError(f"x has a batch axis of {sequences}, but with cu_seqlens it must be 1")
        sequences = cu_seqlens.numel() - 1
    out, state = _run_forward(
        x.flatten(0, -2),
        *parameters,
        initial_state,
        cu_seqlens,
        sequences,
        silu,
        output_final_state,
    )
    return out.view(x.shape), state if output_final_state else None


def causal_conv_step(
    x: Tensor, weight: Tensor, bias: Tensor | None, state: Tensor, *, silu: bool = True
) -> Tensor:
    """One token of each sequence, [N, d]. Updates `state` in place, and has no gradients."""
    require("x", x, (*x.shape[:1], *x.shape[-1:]), FLOATS)
    return _run_step(x, *_parameters(x, weight, bias), state, None, x.shape[0], silu)
