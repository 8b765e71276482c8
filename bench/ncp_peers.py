"""What a PyTorch user would run in place of NCP's kernels."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional


def assign(concepts: Tensor, codebook: Tensor) -> Tensor:
    points = concepts.unflatten(1, (len(codebook), -1)).transpose(0, 1)
    norms = codebook.float().square().sum(-1)[:, None]
    return (norms - 2 * (points @ codebook.mT)).argmin(-1).T


def mixture(logits: Tensor, codebook: Tensor) -> Tensor:
    return torch.einsum("msn,snw->msw", logits.softmax(-1), codebook).flatten(1)


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(logits.float(), labels)


COMPILED: dict[str, Callable[..., Tensor]] = {
    "assign": assign,
    "mixture": mixture,
    "cross_entropy": cross_entropy,
}


# Each with the states that ours takes, and how far apart the two updates may be. PyTorch's Muon
# iterates in bf16.
OPTIMIZERS: dict[str, tuple[Callable[..., torch.optim.Optimizer], tuple[str, ...], float]] = {
    "adamw": (torch.optim.AdamW, ("mean", "square"), 1e-5),
    "muon": (partial(torch.optim.Muon, adjust_lr_fn="match_rms_adamw"), ("buffer",), 0.05),
}


def fused_heads() -> dict[str, Callable[[Tensor, Tensor, Tensor], Tensor]]:
    """Each takes the hidden states, the head and the labels."""
    from assay.ops import ncp
    from liger_kernel.transformers.functional import liger_fused_linear_cross_entropy

    return {
        "assay": partial(ncp.head_loss, ahead=0),
        "assay, in 100 MB": partial(ncp.head_loss, ahead=0, logits_bytes=100_000_000),
        "liger": liger_fused_linear_cross_entropy,
    }
