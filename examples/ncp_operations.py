"""NCP's operations in plain PyTorch, with the tensors and options of assay's contracts.

They can stand in for assay.ops.ncp in ncp_model.py, and a kernel can take the place of any one.
Each can be judged alone:

    assay check examples/ncp_operations.py:inject --op ncp.inject --device cpu
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional

EPSILON = 1e-6
IGNORED = -100


def _lengths(rows: int, cu_seqlens: Tensor | None) -> list[int]:
    return [rows] if cu_seqlens is None else [b - a for a, b in pairwise(cu_seqlens.tolist())]


def _places(lengths: list[int], device: torch.device) -> tuple[Tensor, Tensor]:
    """For each row, its position in its document, and how many rows follow it there."""
    before = torch.cat([torch.arange(length, device=device) for length in lengths])
    after = torch.cat([torch.arange(length, device=device).flip(0) for length in lengths])
    return before, after


def _divisor(normalization: str, segments: int, width: int) -> int:
    return {"equation": 1, "algorithm": segments, "element": width}[normalization]


def pool(hidden: Tensor, span: int, cu_seqlens: Tensor | None = None) -> Tensor:
    documents = hidden.split(_lengths(len(hidden), cu_seqlens))
    whole = torch.cat([rows[: len(rows) // span * span] for rows in documents])
    return whole.view(len(whole) // span, span, hidden.shape[1]).mean(1)


def shift(predicted: Tensor, cu_seqlens: Tensor, span: int) -> Tensor:
    lengths = _lengths(0, cu_seqlens)
    zeros = predicted.new_zeros(span - 1, predicted.shape[1])
    documents = predicted.split([length // span for length in lengths])
    repeated = [torch.cat([zeros, rows.repeat_interleave(span, 0)]) for rows in documents]
    return torch.cat([rows[:length] for rows, length in zip(repeated, lengths, strict=True)])


def inject(
    hidden: Tensor, predicted: Tensor, span: int, cu_seqlens: Tensor | None = None
) -> Tensor:
    offsets = torch.tensor([0, len(hidden)]) if cu_seqlens is None else cu_seqlens
    return hidden + shift(predicted, offsets, span)


def assign(concepts: Tensor, codebook: Tensor) -> Tensor:
    segments, _, channels = codebook.shape
    points = concepts.float().reshape(len(concepts), segments, 1, channels)
    return (points - codebook.float()).square().sum(-1).argmin(-1).int()


def mixture(logits: Tensor, codebook: Tensor, raw: bool) -> Tensor:
    weights = logits.float() if raw else logits.float().softmax(-1)
    return torch.einsum("msn,snw->msw", weights, codebook.float()).flatten(1).to(logits.dtype)


def concept_loss(
    predicted: Tensor,
    concepts: Tensor,
    segments: int,
    normalization: str = "equation",
    span: int = 4,
    cu_seqlens: Tensor | None = None,
) -> Tensor:
    counts = [length // span for length in _lengths(len(concepts) * span, cu_seqlens)]
    rows = _places(counts, concepts.device)[1].nonzero()[:, 0]
    total = (predicted[rows].float() - concepts.detach()[rows + 1].float()).square().sum()
    return total / max(len(rows) * _divisor(normalization, segments, concepts.shape[1]), 1)


def vq_loss(
    concepts: Tensor,
    codebook: Tensor,
    index: Tensor,
    normalization: str = "algorithm",
    commitment: float = 0.0,
) -> Tensor:
    chosen = codebook.float()[torch.arange(len(codebook)), index.long()].flatten(1)
    total = (concepts.detach().float() - chosen).square().sum()
    divisor = len(concepts) * _divisor(normalization, len(codebook), concepts.shape[1])
    return (total + commitment * total.detach()) / max(divisor, 1)


def cross_entropy(
    logits: Tensor, labels: Tensor, ahead: int = 1, cu_seqlens: Tensor | None = None
) -> Tensor:
    after = _places(_lengths(len(labels), cu_seqlens), labels.device)[1]
    targets = labels.long().roll(-ahead).masked_fill(after < ahead, IGNORED)
    total = functional.cross_entropy(logits.float(), targets, reduction="sum")
    return total / (targets != IGNORED).sum().clamp(min=1)


def head_loss(
    hidden: Tensor, weight: Tensor, labels: Tensor, ahead: int = 1, cu_seqlens: Tensor | None = None
) -> Tensor:
    return cross_entropy(hidden.float() @ weight.float().T, labels, ahead, cu_seqlens)


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return functional.rms_norm(x, weight.shape, weight, EPSILON)


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return functional.layer_norm(x, weight.shape, weight, bias, EPSILON)


def _stacked(history: Tensor | Sequence[Tensor]) -> Tensor:
    return history if isinstance(history, Tensor) else torch.stack(list(history))


def _route(x: Tensor, w1: Tensor, w2: Tensor) -> Tensor:
    return functional.gelu(x @ w1.T) @ w2.T


def irc(
    states: Tensor | Sequence[Tensor], w1: Tensor, w2: Tensor, bias: Tensor, softmax: bool
) -> Tensor:
    states = _stacked(states)
    weights = _route(states[-1], w1, w2) + bias
    return torch.einsum("tj,jtd->td", weights.softmax(-1) if softmax else weights, states)


def crc(
    target: Tensor,
    sources: Tensor | Sequence[Tensor],
    w1: Tensor,
    w2: Tensor,
    scale: Tensor,
    norm_weight: Tensor,
    norm_bias: Tensor,
) -> Tensor:
    normed = layer_norm(_stacked(sources), norm_weight, norm_bias)
    return target + scale * torch.einsum("tj,jtd->td", _route(target, w1, w2).softmax(-1), normed)


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return functional.silu(gate) * up


def norm_rope(
    x: Tensor, weight: Tensor, per_head: bool, base: float, cu_seqlens: Tensor | None = None
) -> Tensor:
    normed = functional.rms_norm(x.float(), x.shape[2 if per_head else 1 :], eps=EPSILON) * weight
    half = x.shape[2] // 2
    positions = _places(_lengths(len(x), cu_seqlens), x.device)[0]
    angles = positions[:, None, None] * base ** (-torch.arange(half, device=x.device) / half)
    first, second = normed.chunk(2, -1)
    cos, sin = angles.cos(), angles.sin()
    return torch.cat([first * cos - second * sin, first * sin + second * cos], -1).to(x.dtype)


def first_visible(q: Tensor, window: int, cu_seqlens: Tensor | None) -> Tensor:
    """For each token, the earliest that it attends to."""
    positions = _places(_lengths(len(q), cu_seqlens), q.device)[0]
    reach = positions.clamp(max=window - 1) if window else positions
    return torch.arange(len(q), device=q.device) - reach


def visible(q: Tensor, window: int, cu_seqlens: Tensor | None) -> Tensor:
    """[T, T]: whether each token attends to each other."""
    rows = torch.arange(len(q), device=q.device)
    return (rows <= rows[:, None]) & (rows >= first_visible(q, window, cu_seqlens)[:, None])


def attention(
    q: Tensor, k: Tensor, v: Tensor, window: int, cu_seqlens: Tensor | None = None
) -> Tensor:
    mask = visible(q, window, cu_seqlens)
    q, k, v = (x.transpose(0, 1) for x in (q, k, v))
    return functional.scaled_dot_product_attention(q, k, v, mask).transpose(0, 1)
