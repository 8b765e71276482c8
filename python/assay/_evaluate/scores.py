"""Compares a model's predictions with the unrounded ones, and gives each figure an interval."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

CONFIDENCE = 0.95
# All of a window's logits would take gigabytes.
_TOKENS_AT_A_TIME = 128


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def window_means(head: Any, hidden: Tensor, unrounded: Tensor, targets: Tensor) -> list[float]:
    """The loss, the unrounded loss, the KL divergence and the top-1 agreement of one window."""
    sums = torch.zeros(4, dtype=torch.float64, device=hidden.device)
    pieces = (x.split(_TOKENS_AT_A_TIME) for x in (hidden, unrounded, targets[:, None]))
    for ours, theirs, target in zip(*pieces, strict=True):
        # In fp32, a small divergence would drown in the rounding of the logarithms.
        log_q, log_p = (head(x).double().log_softmax(-1) for x in (ours, theirs))
        sums += torch.stack(
            [
                -log_q.gather(-1, target).sum(),
                -log_p.gather(-1, target).sum(),
                (log_p.exp() * (log_p - log_q)).sum(),
                (log_q.argmax(-1) == log_p.argmax(-1)).sum().double(),
            ]
        )
    means: list[float] = (sums / len(targets)).tolist()
    return means


def _student_t(freedom: int) -> float:
    """The two-sided critical value. With t = √ν tan θ, the density of θ is cos^(ν−1) θ."""
    edges = np.linspace(0, math.pi / 2, 100_001)
    mass = np.cumsum(np.cos((edges[:-1] + edges[1:]) / 2) ** (freedom - 1))
    return math.sqrt(freedom) * math.tan(np.interp(CONFIDENCE * mass[-1], mass, edges[1:]))


def mean_of(windows: NDArray[Any], least: float = -math.inf, most: float = math.inf) -> Estimate:
    """A window's tokens share their state and their topic, so only windows count as samples."""
    reach = _student_t(len(windows) - 1) * windows.std(ddof=1) / math.sqrt(len(windows))
    return Estimate(*np.clip(windows.mean() + np.array([0, -reach, reach]), least, most).tolist())


@np.errstate(over="ignore", invalid="ignore")
def summarise(windows: list[list[float]]) -> dict[str, dict[str, float]]:
    """From each window's `window_means`."""
    loss, unrounded_loss, kl, agreement = np.array(windows).T
    estimates = {
        "perplexity": Estimate(*np.exp(mean_of(loss, 0)).tolist()),
        # Paired, so the windows' own difficulty drops out.
        "perplexity_ratio": Estimate(*np.exp(mean_of(loss - unrounded_loss)).tolist()),
        "kl": mean_of(kl, 0),
        "top1": mean_of(agreement, 0, 1),
    }
    return {name: estimate._asdict() for name, estimate in estimates.items()}
