"""Which values an input may take, as far as the example and the reference's use of it show."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from assay._native import InputError
from assay._torch_reference.structures import UNIT_ROWS, Structure, structures_of

Shape = tuple[int, ...]
Lengths = Callable[[int], int]
"""From a length in the example to what it is in this case."""
Draw = Callable[[Shape, Lengths], Tensor]

# The engine draws these, with the hard values of each.
DRAWN = (
    "activation",
    "weight",
    "gain",
    "logit",
    "log_gate",
    "unit_rows",
    "fraction",
    "positive",
)
_SAMPLE = 1 << 16


@dataclass(frozen=True)
class Kind:
    name: str
    """One of DRAWN, or else the words for what `draw` gives."""
    draw: Draw | None = None
    mild: Draw | None = None
    """The same with no hard values, so that a reference can object only to the shapes."""
    scale: float = 1
    centre: float = 0
    structures: dict[str, Structure] = field(default_factory=dict)
    is_guess: bool = False
    """The example has no negative value, and the reference has not been asked if it takes one."""
    exact_length: int | None = None
    """A length of the example that the values must add up to, or end at."""
    distinct_below: int | None = None
    """A length of the example that must have room for all the values, since none comes twice."""
    most_columns: int | None = None
    """If values differ only within each row, how many different ones the example can have."""
    limits: tuple[float, float] | None = None
    varies: bool = True
    """False for masks and the like, which a kernel does not round."""

    def shaped(self, values: Tensor) -> Tensor:
        if not self.structures and self.limits is None:
            return values
        wide = values.double()
        if self.limits is not None:
            wide = wide.clamp(*self.limits)
        for structure in self.structures.values():
            wide = structure(wide)
        return wide.to(values.dtype)

    def __str__(self) -> str:
        words = [self.name.replace("_", " "), *self.structures]
        return ", ".join(dict.fromkeys(words))


def resampled(example: Tensor) -> Draw:
    values = example.flatten()[:: max(example.numel() // _SAMPLE, 1) | 1].cpu()
    values = values if values.numel() else values.new_zeros(1)
    return lambda shape, _: values[torch.randint(values.numel(), shape)]


def resized(example: Tensor) -> Draw:
    """The example itself, stretched or thinned out, so that a mask keeps its pattern."""
    values = example.cpu()

    def draw(shape: Shape, _: Lengths) -> Tensor:
        result = values
        for axis, (old, new) in enumerate(zip(values.shape, shape, strict=True)):
            result = result.index_select(axis, torch.arange(new) * old // new)
        return result.clone()

    return draw


def mask_kind(example: Tensor) -> Kind:
    x = example.cpu()
    if x.dim() >= 2 and min(x.shape[-2:]) > 1:
        below, above = x.flatten()[x.shape[-1] * (x.shape[-2] - 1)], x.flatten()[x.shape[-1] - 1]
        for diagonal in (0, -1):

            def triangle(shape: Shape, _: Lengths | None = None, at: int = diagonal) -> Tensor:
                return torch.where(torch.ones(shape, dtype=torch.bool).tril(at), below, above)

            if below != above and torch.equal(triangle(x.shape), x):
                return Kind("triangular mask", triangle, varies=False)
    # Neighbours differ half as often as chance would have it only where there is a pattern.
    share = (x == x.flatten()[0]).double().mean()
    changes = (x[..., 1:] != x[..., :-1]).double().mean() if x.dim() else torch.tensor(0.0)
    return Kind("mask", resampled(x) if changes > share * (1 - share) else resized(x), varies=False)


def _scalar_kind(value: float) -> Kind:
    def draw(shape: Shape, _: Lengths) -> Tensor:
        if value.is_integer() and value > 0:  # It may count steps.
            return torch.randint(1, 3 * int(value) + 1, shape).double()
        return value * (1 - torch.rand(shape, dtype=torch.float64) / 2)

    return Kind("scalar", draw)


def real_kind(example: Tensor, is_parameter: bool, is_logit: bool) -> Kind:
    x = example.flatten()[:: max(example.numel() // _SAMPLE, 1) | 1].double()
    if x.numel() == 1 and x.isfinite().all():
        return _scalar_kind(x.item())
    is_masked = (x < -9e3) & (x == x.min()) if x.numel() else x.bool()
    is_binary = x.numel() >= 8 and bool(((x == 0) | (x == 1)).all()) and 0 < x.mean() < 1
    if is_binary or (is_masked.any() and not is_logit and (x[~is_masked].abs() < 1e3).all()):
        return mask_kind(example)
    x = x[x.isfinite() & ~is_masked]
    structures = structures_of(example)
    if not x.numel() or not 1e-30 < x.abs().max() < 1e30:  # Zeros, or what torch.empty gave.
        return Kind("activation", is_guess=True)
    low, high, centre = example.min().item(), example.max().item(), x.mean().item()
    size, scale = x.square().mean().sqrt().item(), x.std(correction=0).item()
    if low < high and x.numel() >= 16 and (x == x.round()).all() and size < 100:
        return Kind("whole numbers", resampled(example), structures=structures, varies=False)
    if UNIT_ROWS in structures and len(structures) == 1:
        return Kind("unit_rows")
    kind = Kind("weight" if is_parameter else "activation", scale=scale, structures=structures)
    if is_logit or "log-probabilities" in structures:
        return replace(kind, name="logit" if is_logit else "activation", scale=scale or 1)
    if high <= 0:
        return replace(kind, name="log_gate", scale=size)
    if low > 0 and abs(centre - 1) < 0.2 and scale < 0.3 and high >= 1:
        return replace(kind, name="gain", scale=scale or 0.1, centre=centre, is_guess=True)
    if low >= 0:
        name = "fraction" if 0.25 < high <= 1 else "positive"
        return replace(kind, name=name, scale=size, is_guess=True)
    # A small sample's mean is chance.
    return replace(kind, centre=centre if abs(centre) > 4 * scale / math.sqrt(x.numel()) else 0)


def stated_kind(name: str, stated: Any, example: Tensor, inferred: Kind) -> Kind:
    """What the user gives in `kinds`: a name, or the least and the greatest value."""
    if stated == "example":
        return Kind("as in the example", resized(example), varies=inferred.varies)
    is_real = example.is_floating_point()
    if stated in DRAWN and is_real:
        size = example.double().nan_to_num(0, 0, 0).square().mean().sqrt().item()
        return Kind(stated, scale=0.1 if stated == "gain" else size or 1, centre=stated == "gain")
    is_pair = isinstance(stated, list | tuple) and len(stated) == 2
    if not is_pair or not all(isinstance(x, int | float) and math.isfinite(x) for x in stated):
        names = ", ".join([*(DRAWN if is_real else ()), "example"])
        raise InputError(f"the kind of {name} is {stated!r}: give [least, greatest], or {names}")
    low, high = stated
    if low > high:
        raise InputError(f"the range of {name} runs backwards, from {low} to {high}")

    def draw(shape: Shape, _: Lengths) -> Tensor:
        if not is_real:
            return torch.randint(math.ceil(low), math.floor(high) + 1, shape)
        # A few values lie past each end, and so land on it.
        return low + (high - low) * (1.04 * torch.rand(shape, dtype=torch.float64) - 0.02)

    limits = (low, high) if is_real else None
    return Kind(f"from {low:g} to {high:g}", draw, limits=limits, structures=inferred.structures)
