"""The roundings of one honest model, on fp32 tensors of any device.

These are the rules of reference/precision.h, which explains them.
"""

import math
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

ROUNDOFF = 2.0**-24
NARROW_TYPES = (torch.bfloat16, torch.float16)
# The first that adds terms one by one. It is the last of the four that every failure meets.
SERIAL_MODEL = 3
_POOL = 65_537  # A prime, so that the rows of no usual width repeat.


def unit_roundoff(dtype: torch.dtype) -> float:
    return float(torch.finfo(dtype).eps) / 2


def _to_tf32(x: Tensor) -> Tensor:
    bits = x.view(torch.int32)
    nudged = (bits + 0xFFF + (bits >> 13 & 1)) & ~0x1FFF
    return torch.where(x.isnan(), x, nudged.view(torch.float32))


def _nearest_in(dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
    return lambda x: x.to(dtype).float()


def _to_pair(nearest: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda x: (high := nearest(x)) + nearest((x - high).nan_to_num(0))


def squared(x: Tensor) -> Tensor:
    """In fp64, since the square of an fp32 number need not be one."""
    return x.double().square()


def is_short(x: Tensor) -> Tensor:
    """Where a value is so simple that it is probably exact, as masks, counts and infinities are."""
    return (x.view(torch.int32) & 0xFF) == 0


@cache
def _pool(device: torch.device) -> tuple[Tensor, Tensor]:
    generator = torch.Generator().manual_seed(0)
    uniform = torch.rand(2 * _POOL, generator=generator, dtype=torch.float32, device="cpu")
    uniform = (2 * uniform - 1).to(device)
    return uniform, uniform.sign()


class Rounding:
    def __init__(self, level: str, input_type: torch.dtype, model: int, loops: bool) -> None:
        self.level, self.input_type, self.model = level, input_type, model
        self.grid = 2 ** (model * (math.sqrt(5) - 1) / 2 % 1)
        self.direction = 1 if (model + model // 2) % 2 == 0 else -1
        self.bias = 1 + self.direction * 2.0**-22
        self.rounds_operands = level in ("tensor-core", "narrow-state")
        # The first two models settle most cases. The others spend more to miss nothing.
        self.is_thorough = model >= 2
        # A loop pays for every call, and fp32's errors seldom show beside a rounded operand's.
        self.is_hasty = loops and self.rounds_operands and not self.is_thorough
        self._draws = 0

    def _on_grid(self, x: Tensor, nearest: Callable[[Tensor], Tensor], always: bool) -> Tensor:
        if self.model == 0:
            return nearest(x)
        moved = nearest(x * self.grid).div_(self.grid)
        return moved if always else torch.where(nearest(x) == x, x, moved)

    def to_type(self, x: Tensor, dtype: torch.dtype) -> Tensor:
        return self._on_grid(x, _nearest_in(dtype), False) if dtype in NARROW_TYPES else x

    def saved(self, x: Tensor, even_if_it_fits: bool) -> Tensor:
        """To the input type's bits. No kernel would save what leaves the range of fp16."""
        nearest = _to_tf32 if self.input_type == torch.float16 else _nearest_in(self.input_type)
        return self._on_grid(x, nearest, even_if_it_fits)

    def matrix_operand(self, x: Tensor) -> Tensor:
        """Even one that fits is rounded, since a kernel may fold a scale into it first."""
        narrow = self.input_type in NARROW_TYPES
        if self.level == "split":
            half = self.input_type if narrow else torch.bfloat16
            return self._on_grid(x, _to_pair(_nearest_in(half)), False)
        if not self.rounds_operands:
            return x
        return self._on_grid(x, _nearest_in(self.input_type) if narrow else _to_tf32, True)

    def operand_roundoff(self) -> float:
        if not self.rounds_operands:
            return 2.0**-17 if self.level == "split" else ROUNDOFF
        return unit_roundoff(self.input_type if self.input_type in NARROW_TYPES else torch.float16)

    def last_place(self, x: Tensor) -> Tensor:
        """One unit up or down, for the other ways to reach a value. Equal values stay equal."""
        bits = x.view(torch.int32)
        moved = (bits + ((bits >> self.model % 7 & 1) * 2 - 1)).view(torch.float32)
        return torch.where(is_short(x) | (x == x.round()), x, moved)

    def _drawn(self, like: Tensor, pool: Tensor, stream: int) -> Tensor:
        start = (stream * 7919 + self._draws * 104_729) % _POOL
        self._draws += 1
        count = like.numel()
        if count <= _POOL:
            return pool[start : start + count].view(like.shape)
        return pool[start : start + _POOL].repeat(-(-count // _POOL))[:count].view(like.shape)

    def signs(self, like: Tensor) -> Tensor:
        """High or low by chance, so that the errors of a long sum add up as real ones do."""
        return self._drawn(like, _pool(like.device)[1], self.model)

    def opposed(self, like: Tensor) -> Tensor:
        """Values in (−1, 1). An odd model gets the opposite of those of the model before it."""
        drawn = self._drawn(like, _pool(like.device)[0], self.model // 2)
        return -drawn if self.model % 2 else drawn

    def off_by(self, x: Tensor, size: Tensor, roundoffs: float) -> Tensor:
        """Where `size` is not finite there is no error to add."""
        size = size.to(x.dtype).nan_to_num(0, 0, 0)
        return torch.addcmul(x, size, self.signs(x), value=roundoffs * ROUNDOFF)

    def cancelled(self, total: Tensor, a: Tensor, b: Tensor, are_constants: bool) -> Tensor:
        """a ± b, off by half a roundoff of what cancels, even where the two are equal."""
        size = torch.minimum(a.abs(), b.abs())
        # Whole constants are masks and counts. A huge value is a mask's stand-in for −∞.
        exact = size == size.round() if are_constants else size > 1 / ROUNDOFF
        return self.off_by(total, size.masked_fill_(exact, 0), 0.5)

    def summed(self, total: Tensor, squares: Tensor, terms: float) -> Tensor:
        """A sum, off by two standard deviations of what another order of its terms would give."""
        size = squares.abs().sqrt_().mul_(math.sqrt(1 + terms / 12))
        if self.model >= SERIAL_MODEL:
            # Added strictly one by one, terms of one sign leave partial sums as large as the total.
            size = torch.hypot(size, total * math.sqrt(terms / 18))
        return self.off_by(total, size, 2)
