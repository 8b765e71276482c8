"""delta.prefill, with delta.backward for its gradients."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from assay._native import InputError
from assay.ops._gates import RawGates, gate_tensors
from assay.ops._launch import (
    launch,
    parameters_of,
    require,
    require_stream,
    with_shortcut,
    with_whole_rows,
)

# A mode ends the name of a built-in kernel. This one computes in class fp32.
PORTABLE = "-portable"
_PLAIN = RawGates()
# q, k, v, g and beta.
Stream = tuple[Tensor, Tensor, Tensor, Tensor | None, Tensor]


class _Problem(NamedTuple):
    """The first arguments of both operators."""

    q: Tensor
    k: Tensor
    v: Tensor
    beta: Tensor
    g: Tensor | None
    initial_state: Tensor | None
    cu_seqlens: Tensor | None
    sequences: int
    scale: float
    l2norm: bool

    def state_shape(self) -> tuple[int, ...]:
        return self.sequences, self.v.shape[1], self.q.shape[2], self.v.shape[2]

    def options(self) -> dict[str, float]:
        return {"scale": self.scale, "l2norm": self.l2norm, "dense": self.cu_seqlens is None}


def _checked(problem: _Problem, raw: RawGates = _PLAIN) -> dict[str, Tensor | None]:
    q, k, v, beta, g, initial_state, cu_seqlens, sequences = problem[:8]
    require_stream(q, k, v, beta, cu_seqlens)
    gates = gate_tensors(q, v, g, beta, *raw)
    require("initial_state", initial_state, problem.state_shape(), [torch.float32])
    if cu_seqlens is None:
        if sequences < 1 or len(q) % sequences != 0:
            raise InputError(f"q has {len(q)} tokens, which make no {sequences} equal sequences")
        # The GPU kernels only count a dense batch's offsets.
        cu_seqlens = q.new_empty(sequences + 1, dtype=torch.int64)
        if not q.is_cuda:
            cu_seqlens = torch.arange(sequences + 1, device="cpu") * (len(q) // sequences)
    require("cu_seqlens", cu_seqlens, [sequences + 1], [cu_seqlens.dtype])
    rows = {"q": with_whole_rows(q), "k": with_whole_rows(k), "v": with_whole_rows(v)}
    return rows | gates | {"initial_state": initial_state, "cu_seqlens": cu_seqlens}


def _blank_outputs(*arguments: Any) -> tuple[Tensor, Tensor]:
    problem = _Problem(*arguments[:-4])
    o = problem.v.new_empty(problem.q.shape[0], *problem.v.shape[1:])
    return o, o.new_empty(problem.state_shape(), dtype=torch.float32)


def _forward(*arguments: Any) -> tuple[Tensor, Tensor]:
    problem, mode, raw = _Problem(*arguments[:-4]), arguments[-4], RawGates(*arguments[-3:])
    inputs = _checked(problem, raw)
    o, final_state = _blank_outputs(*arguments)
    launch(
        f"delta-prefill{mode}",
        "delta-prefill-cpu-recurrent",
        inputs | {"o": o, "final_state": final_state},
        problem.options() | {"double_beta": raw.double_beta},
    )
    return o, final_state


def _blank_gradients(*arguments: Any) -> list[Tensor]:
    """One for each of the first six arguments that is not None."""
    return [x.new_empty(x.shape) for x in arguments[:6] if x is not None]


def _backward(*arguments: Any) -> list[Tensor]:
    problem, (mode, d_o, d_final_state) = _Problem(*arguments[:-3]), arguments[-3:]
    tensors = _checked(problem)
    require("d_o", d_o, (len(problem.q), *problem.v.shape[1:]), [problem.v.dtype])
    require("d_final_state", d_final_state, problem.state_shape(), [torch.float32])
    names = [f"d_{name}" for name in _Problem._fields[:6] if tensors[name] is not None]
    gradients = _blank_gradients(*arguments)
    tensors |= dict(zip(names, gradients, strict=True))
    tensors |= {"d_o": with_whole_rows(d_o), "d_final_state": d_final_state}
    # The precise mode has no backward pass of its own, and like the invariant one cuts no sequence.
    kernel = "delta-backward" + ("-invariant" if mode == "-precise" else mode)
    launch(kernel, "delta-backward-cpu", tensors, problem.options())
    return gradients


def _remember(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*inputs[:7])
    ctx.options = inputs[7:-3]
    ctx.set_materialize_grads(False)


def _differentiate(
    ctx: Any, d_o: Tensor | None, d_final_state: Tensor | None
) -> tuple[Tensor | None, ...]:
    saved = ctx.saved_tensors
    if d_o is None:
        q, _, v = saved[:3]
        d_o = v.new_zeros(q.shape[0], *v.shape[1:])
    gradients = iter(_run_backward(*saved, *ctx.options, d_o, d_final_state))
    return *(None if x is None else next(gradients) for x in saved[:6]), *[None] * 8


_forward_operator = torch.library.custom_op(
    "assay::delta_prefill",
    _forward,
    mutates_args=(),
    schema=f"({parameters_of(_Problem)}, str mode, {parameters_of(RawGates)}) -> (Tensor, Tensor)",
)
_forward_operator.register_fake(_blank_outputs)
_forward_operator.register_autograd(_differentiate, setup_context=_remember)
_backward_operator = torch.library.custom_op(
    "assay::delta_backward",
    _backward,
    mutates_args=(),
    schema=f"({parameters_of(_Problem)}, str mode, Tensor d_o, Tensor? d_final_state) -> Tensor[]",
)
_backward_operator.register_fake(_blank_gradients)
_run_forward = with_shortcut(_forward_operator, _forward)
_run_backward = with_shortcut(_backward_operator, _backward)


def delta_product(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor | None,
    beta: Tensor,
    *,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    cu_seqlens: Tensor | None = None,
    l2norm: bool = False,
    precise: bool = False,
    batch_invariant: bool = False,
) -> tuple[Tensor, Tensor]:
    """delta.prefill, with autograd. Returns `o` and the final state.

    The tensors are the operation's, or have a batch axis in front, of length 1 with `cu_seqlens`.
    `precise` keeps the forward pass's operands to 16 bits or more, and implies `batch_invariant`.
    """
    mode = "-precise" if precise else "-invariant" if batch_invariant else ""
    return product_in(mode, (q, k, v, g, beta), scale, initial_state, cu_seqlens, l2norm)


def without_batch_axis(stream: Stream, cu_seqlens: Tensor | None) -> Stream:
    q, k, v, g, beta = stream
    batch = q.shape[0]
    if cu_seqlens is not None and batch != 1:
        raise InputError(f"q has a batch axis of {batch}, but with cu_seqlens it must be 1")
    for name, tensor in (("k", k), ("v", v), ("beta", beta), ("g", g)):
        if tensor is not None and (tensor.dim() < 3 or tensor.shape[0] != batch):
            raise InputError(f"{name} has shape {list(tensor.shape)}, and not the batch axis of q")
    g = None if g is None else g.flatten(0, 1)
    return q.flatten(0, 1), k.flatten(0, 1), v.flatten(0, 1), g, beta.flatten(0, 1)


def product_in(
    mode: str,
    stream: Stream,
    scale: float | None,
    initial_state: Tensor | None,
    cu_seqlens: Tensor | None,
    l2norm: bool,
    raw: RawGates = _PLAIN,
) -> tuple[Tensor, Tensor]:
    """There are no gradients with raw gates."""
    batch = stream[0].shape[0] if stream[0].dim() == 4 else None
    q, k, v, g, beta = stream if batch is None else without_batch_axis(stream, cu_seqlens)
    o, final_state = _run_forward(
        q,
        k,
        v,
        beta if beta.dtype == v.dtype else beta.float(),
        g if g is None or raw.A_log is not None else g.float(),
        None if initial_state is None else initial_state.float(),
        cu_seqlens,
        cu_seqlens.numel() - 1 if cu_seqlens is not None else 1 if batch is None else batch,
        q.shape[-1] ** -0.5 if scale is None else scale,
        l2norm,
        mode,
        *raw,
    )
    return o if batch is None else o.unflatten(0, (batch, o.shape[0] // batch)), final_state
