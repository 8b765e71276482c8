"""Patterns in an example's values that a kernel may rely on, and that drawn values must keep.

Each is a function that gives a tensor the pattern. The example has it if that changes nothing.
"""

from collections.abc import Callable

import torch
from torch import Tensor

Structure = Callable[[Tensor], Tensor]


def _halves(x: Tensor) -> Tensor:
    return x[..., torch.arange(x.shape[-1]) % max(x.shape[-1] // 2, 1)]


def _pairs(x: Tensor) -> Tensor:
    return x[..., torch.arange(x.shape[-1]) // 2 * 2]


def _unit_rows(x: Tensor) -> Tensor:
    return torch.nn.functional.normalize(x, dim=-1, eps=1e-300)


def _shares(x: Tensor) -> Tensor:
    x = x.abs() + 1e-300
    return x / x.sum(-1, keepdim=True)


def _symmetric(x: Tensor) -> Tensor:
    return x.tril() + x.tril(-1).mT if x.shape[-1] == x.shape[-2] else x + torch.nan


def _chunks(rows: int, diagonal: int) -> Structure:
    """A chunked kernel stacks its chunks' triangles along the tokens, often before the heads."""

    def structure(x: Tensor) -> Tensor:
        x, width = x.movedim(rows, -2), x.shape[-1]
        row, column = (torch.arange(n, device=x.device) for n in x.shape[-2:])
        return x.masked_fill(column > row[:, None] % width + diagonal, 0).movedim(-2, rows)

    return structure


PAIRED = ("equal halves", "equal pairs")
SQUARE = "symmetric"
UNIT_ROWS = "unit rows"
# Its name, the least rank, the function, and whether the example can have it only up to rounding.
_STRUCTURES: list[tuple[str, int, Structure, bool]] = [
    (PAIRED[0], 1, _halves, False),
    (PAIRED[1], 1, _pairs, False),
    ("lower triangular", 2, torch.tril, False),
    ("upper triangular", 2, torch.triu, False),
    ("a diagonal of zeros", 2, lambda x: x.tril(-1) + x.triu(1), False),
    (
        "a diagonal of ones",
        2,
        lambda x: x.tril(-1) + x.triu(1) + torch.eye(*x.shape[-2:]).to(x),
        False,
    ),
    (SQUARE, 2, _symmetric, False),
    ("ascending", 1, lambda x: x.sort().values, False),
    ("descending", 1, lambda x: x.sort(descending=True).values, False),
    (UNIT_ROWS, 1, _unit_rows, True),
    ("rows that sum to 1", 1, _shares, True),
    ("log-probabilities", 1, lambda x: x.log_softmax(-1), True),
]


def structures_of(example: Tensor) -> dict[str, Structure]:
    # In so few values a pattern could be chance.
    if example.numel() < 8 or example.shape[-1] < 2 or (example == example.flatten()[0]).all():
        return {}
    slack = 2 * max(torch.finfo(example.dtype).eps, 1e-4) if example.is_floating_point() else 0
    x, found = example.double(), {}
    for name, rank, structure, is_rounded in _STRUCTURES:
        if x.dim() < rank or (rank == 2 and x.shape[-2] < 2) or (is_rounded and not slack):
            continue
        if torch.allclose(structure(x), x, rtol=slack * is_rounded, atol=0):
            found[name] = structure
    if any("triangular" in name for name in found):  # Triangles of ones are sorted too.
        return {
            name: each for name, each in found.items() if "triangular" in name or "diagonal" in name
        }
    for rows in range(-2, -x.dim() - 1, -1):
        for name, diagonal in (("strictly triangular chunks", -1), ("triangular chunks", 0)):
            if x.shape[rows] >= x.shape[-1] and torch.equal(_chunks(rows, diagonal)(x), x):
                return {name: _chunks(rows, diagonal)}
    return {name: each for name, each in found.items() if SQUARE in found or "diagonal" not in name}
