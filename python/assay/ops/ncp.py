"""NCP's operations as PyTorch operators, with the tensors and options of their descriptions.

All but `assign`, `muon` and `adamw` have autograd, of the first order. A wrong shape, type or
option raises InputError. So does a wrong label or index, at the cost of a wait for the device.
That check is left out with `check_values=False`, under torch.compile and while a CUDA graph is
captured. On a GPU the loss is then NaN.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from assay._native import InputError
from assay.ops import _ncp_operators
from assay.ops._head_loss import EarlyGradients

__all__ = [
    "adamw",
    "assign",
    "attn_res",
    "concept_loss",
    "crc",
    "cross_entropy",
    "head_loss",
    "inject",
    "irc",
    "layer_norm",
    "mixture",
    "muon",
    "norm_rope",
    "pool",
    "rms_norm",
    "shift",
    "swiglu",
    "vq_loss",
]

_ncp_operators.register()
_ops = torch.ops.assay


def _as_list(name: str, history: Tensor | Sequence[Tensor]) -> list[Tensor]:
    if isinstance(history, Tensor):
        if history.dim() != 3:
            raise InputError(f"{name} has shape {list(history.shape)}, but must be [J, T, d]")
        return [history]
    if not history or history[0].dim() != 2:
        raise InputError(f"{name} must be a tensor [J, T, d], or one or more tensors [T, d]")
    return list(history)


def _may_wait(check_values: bool) -> bool:
    return check_values and not torch.compiler.is_compiling()


def pool(
    hidden: Tensor, span: int, cu_seqlens: Tensor | None = None, *, rows: int | None = None
) -> Tensor:
    """The mean of each complete chunk. `rows`, which is M, saves reading `cu_seqlens`."""
    return _ops.ncp_pool(hidden, cu_seqlens, span, rows)


def assign(concepts: Tensor, codebook: Tensor) -> Tensor:
    """Each segment's nearest codeword, as int32."""
    return _ops.ncp_assign(concepts.detach(), codebook.detach())


def mixture(logits: Tensor, codebook: Tensor, raw: bool = False) -> Tensor:
    """Codewords weighted by the softmax of the logits, or by the `raw` logits."""
    return _ops.ncp_mixture(logits, codebook, raw)


def shift(predicted: Tensor, cu_seqlens: Tensor, span: int, *, rows: int | None = None) -> Tensor:
    """For each token, the last complete concept. `rows`, which is T, saves reading `cu_seqlens`."""
    return _ops.ncp_shift(predicted, cu_seqlens, span, rows)


def inject(
    hidden: Tensor, predicted: Tensor, span: int, cu_seqlens: Tensor | None = None
) -> Tensor:
    """`hidden` plus the shifted prediction."""
    return _ops.ncp_inject(hidden, predicted, cu_seqlens, span)


def concept_loss(
    predicted: Tensor,
    concepts: Tensor,
    segments: int,
    normalization: str = "equation",
    span: int = 4,
    cu_seqlens: Tensor | None = None,
) -> Tensor:
    """Each prediction against the next concept, whose gradient is stopped."""
    return _ops.ncp_concept_loss(
        predicted, concepts.detach(), cu_seqlens, segments, normalization, span
    )


def vq_loss(
    concepts: Tensor,
    codebook: Tensor,
    index: Tensor,
    normalization: str = "algorithm",
    commitment: float = 0.0,
    *,
    check_values: bool = True,
) -> Tensor:
    """Each segment against its codeword. Only the codebook gets a gradient."""
    return _ops.ncp_vq_loss(
        concepts.detach(), codebook, index, normalization, commitment, _may_wait(check_values)
    )


def cross_entropy(
    logits: Tensor,
    labels: Tensor,
    ahead: int = 1,
    cu_seqlens: Tensor | None = None,
    *,
    check_values: bool = True,
) -> Tensor:
    """The mean loss of row p on label p + `ahead`. A label of -100 is ignored."""
    return _ops.ncp_cross_entropy(logits, labels, cu_seqlens, ahead, _may_wait(check_values))[0]


def head_loss(
    hidden: Tensor,
    weight: Tensor,
    labels: Tensor,
    ahead: int = 1,
    cu_seqlens: Tensor | None = None,
    *,
    logits_bytes: int | None = None,
    check_values: bool = True,
) -> Tensor:
    """`cross_entropy` of `hidden @ weight.T`, whose logits never exist whole.

    On a GPU it holds at most `logits_bytes` of them at a time, or one token's if that is more.
    """
    if logits_bytes is not None and logits_bytes < 1:
        raise InputError(f"logits_bytes is {logits_bytes}, but must be at least 1")
    wants_gradient = torch.is_grad_enabled() and (hidden.requires_grad or weight.requires_grad)
    # In fp16, gradients that are found early would underflow before a loss scale reaches them.
    is_early = wants_gradient and hidden.dtype != torch.float16
    arguments = hidden, weight, labels, cu_seqlens, ahead, logits_bytes, _may_wait(check_values)
    return EarlyGradients.apply(*arguments) if is_early else _ops.ncp_head_loss(*arguments)


def irc(
    states: Tensor | Sequence[Tensor], w1: Tensor, w2: Tensor, bias: Tensor, softmax: bool = False
) -> Tensor:
    """A module's states so far, weighted by the last. They need not be stacked."""
    return _ops.ncp_irc(_as_list("states", states), w1, w2, bias, softmax)


def crc(
    target: Tensor,
    sources: Tensor | Sequence[Tensor],
    w1: Tensor,
    w2: Tensor,
    scale: Tensor,
    norm_weight: Tensor,
    norm_bias: Tensor,
) -> Tensor:
    """`target` plus a mixture of the normalised sources. They need not be stacked."""
    return _ops.ncp_crc(target, _as_list("sources", sources), w1, w2, scale, norm_weight, norm_bias)


def attn_res(sources: Tensor | Sequence[Tensor], query: Tensor) -> Tensor:
    """Block AttnRes. The sources need not be stacked."""
    return _ops.ncp_attn_res(_as_list("sources", sources), query)


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return _ops.ncp_rms_norm(x, weight)


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return _ops.ncp_layer_norm(x, weight, bias)


def norm_rope(
    x: Tensor,
    weight: Tensor,
    per_head: bool = False,
    base: float = 500000.0,
    cu_seqlens: Tensor | None = None,
) -> Tensor:
    """RMSNorm of Q or K, over all heads or each, and then RoPE."""
    return _ops.ncp_norm_rope(x, weight, cu_seqlens, per_head, base)


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return _ops.ncp_swiglu(gate, up)


def muon(
    weight: Tensor,
    gradient: Tensor,
    buffer: Tensor,
    rate: float,
    decay: float = 0.1,
    momentum: float = 0.95,
    nesterov: bool = True,
    update_scale: float = 0.2,
) -> None:
    """One step on a matrix. Updates `weight` and `buffer`, which are fp32, in place."""
    with torch.no_grad():
        _ops.ncp_muon(weight, gradient, buffer, rate, decay, momentum, nesterov, update_scale)


def adamw(
    weight: Tensor,
    gradient: Tensor,
    mean: Tensor,
    square: Tensor,
    rate: float,
    step: int,
    decay: float = 0.1,
    beta1: float = 0.9,
    beta2: float = 0.95,
    epsilon: float = 1e-8,
) -> None:
    """Step number `step`, from 1. Updates `weight`, `mean` and `square`, which are fp32, in place.

    The tensors may have any one shape. With more than two axes, they must be contiguous.
    """
    tensors = {"weight": weight, "gradient": gradient, "mean": mean, "square": square}
    for name, tensor in tensors.items():
        if tensor.shape != weight.shape:
            raise InputError(
                f"{name} has shape {list(tensor.shape)}, but must be {list(weight.shape)}"
            )
        if tensor.dim() > 2 and not tensor.is_contiguous():
            raise InputError(f"{name} has more than two axes, and so must be contiguous")
    with torch.no_grad():
        matrices = [torch.atleast_2d(x).flatten(0, -2) for x in tensors.values()]
        _ops.ncp_adamw(*matrices, rate, decay, step, beta1, beta2, epsilon)
