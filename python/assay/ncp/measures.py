"""How the paper scores a model. NLLs are in nats."""

from collections.abc import Mapping, Sequence
from typing import Any

from assay import _native
from assay._arrays import on_host

__all__ = [
    "bits_per_byte",
    "choice_margin",
    "cost_multiplier",
    "macro_average",
    "pass_at_1",
    "proxy_score",
    "suffix_nll",
]


def suffix_nll(logits: Any, tokens: Any, prompt_length: int) -> float:
    """The mean over the tokens after the prompt. Row p of the logits scores token p + 1."""
    return _native.ncp_suffix_nll(on_host(logits), on_host(tokens), prompt_length)


def proxy_score(sources: Mapping[str, Sequence[float]]) -> float:
    """From the suffix NLLs of each source's trajectories. Every source counts the same."""
    return _native.ncp_proxy_score(dict(sources))


def choice_margin(nlls: Sequence[float], right: int) -> float:
    """Positive when choice number `right` is likelier than every other."""
    return _native.ncp_choice_margin(nlls, right)


def bits_per_byte(total_nll: float, byte_count: int) -> float:
    return _native.ncp_bits_per_byte(total_nll, byte_count)


def pass_at_1(problems: Sequence[Sequence[bool]]) -> float:
    """From whether each sample of each problem passed. Every problem counts the same."""
    return _native.ncp_pass_at_1([[bool(sample) for sample in samples] for samples in problems])


def macro_average(scores: Sequence[float]) -> float:
    return _native.ncp_macro_average(scores)


def cost_multiplier(
    baseline: Sequence[tuple[float, float]], candidate: Sequence[tuple[float, float]]
) -> float:
    """How many times less the candidate spends to reach the baseline's last loss.

    Each curve is points of (tokens or FLOPs, loss).
    """
    return _native.ncp_cost_multiplier(baseline, candidate)
