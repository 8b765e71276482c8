"""Which values an input of integers may take. A wrong guess here would crash a correct kernel."""

import math
from collections.abc import Collection

import torch
from torch import Tensor

from assay._torch_reference.kinds import Draw, Kind, Lengths, Shape, mask_kind, resampled


class NoValuesError(Exception):
    """No values of this kind fit these sizes."""


def _offsets(total: int, share_with_empties: float) -> Draw:
    def draw(shape: Shape, lengths: Lengths) -> Tensor:
        end, cuts = lengths(total), shape[0] - 2
        if cuts < 0:
            raise NoValuesError("offsets need a start and an end")
        inner = torch.randperm(max(end - 1, 0))[:cuts] + 1
        if len(inner) < cuts or torch.rand(()) < share_with_empties:
            inner = torch.randint(end + 1, (cuts,))
            inner[:1] = inner[-1:] if cuts > 1 else 0
        return torch.cat([torch.tensor([0]), inner.sort().values, torch.tensor([end])])

    return draw


def _counts(total: int, share_with_empties: float) -> Draw:
    offsets = _offsets(total, share_with_empties)
    return lambda shape, lengths: offsets((shape[0] + 1,), lengths).diff()


def _positions(start: int) -> Draw:
    return lambda shape, _: (start + torch.arange(shape[-1])).expand(shape).clone()


def _distinct_rows(shape: Shape, bound: int) -> Tensor:
    if shape[-1] > bound:
        raise NoValuesError(f"there are no {shape[-1]} different indices below {bound}")
    ascending = torch.randint(bound - shape[-1] + 1, shape).sort().values + torch.arange(shape[-1])
    return ascending.gather(-1, torch.rand(shape).argsort())


def _indices(example: Tensor, bounds: Collection[int], distinct: bool, ignored: set[int]) -> Draw:
    """`ignored` has the values that stand for no index."""
    is_sorted = example.dim() > 0 and example.numel() >= 8 and bool((example.diff() >= 0).all())

    def draw(shape: Shape, lengths: Lengths) -> Tensor:
        bound, count = min(map(lengths, bounds)), math.prod(shape)
        bound = min(bound, torch.iinfo(example.dtype).max)
        if distinct and count <= bound:
            values = torch.randperm(bound)[:count].view(shape)
        elif distinct and len(shape) > 1 and not _is_distinct(example):
            values = _distinct_rows(shape, bound)
        elif distinct:
            raise NoValuesError(f"there are no {count} different indices below {bound}")
        else:
            values = torch.randint(bound, shape)
            ends = torch.rand(shape)  # The first and the last are where kernels slip.
            values = values.masked_fill(ends < 0.05, 0).masked_fill(ends > 0.95, bound - 1)
        values = values.sort().values if is_sorted else values
        for value in ignored:
            values = values.masked_fill(torch.rand(shape) < 0.2, value)
        return values

    return draw


def _is_distinct(x: Tensor) -> bool:
    return bool(x[x >= 0].unique().numel() == (x >= 0).sum())


def _rows_are_distinct(x: Tensor) -> bool:
    return x.dim() > 1 and x.shape[-1] > 1 and bool((x.sort().values.diff() != 0).all())


def _is_top_k(x: Tensor) -> bool:
    """Whether no row has a value twice, as of a token's experts, where chance would have one."""
    if not _rows_are_distinct(x) or _is_distinct(x):
        return False
    choices, taken = int(x.max() - x.min()) + 1, x.shape[-1]
    by_chance = math.prod(1 - i / choices for i in range(taken))
    return math.pow(by_chance, x.numel() / taken) < 0.1


def _top_k_kind(x: Tensor, bounds: Collection[int], end: int) -> Kind:
    """Its values stay below `end`, and below the lengths in `bounds`, which it may index."""
    low = int(x.min())

    def draw(shape: Shape, now: Lengths) -> Tensor:
        return low + _distinct_rows(shape, min([end, *map(now, bounds)]) - low)

    room, most = min(bounds, default=None), int(x.max()) + 1 - low
    return Kind("choices, none twice in a row", draw, distinct_below=room, most_columns=most)


def integer_kind(
    example: Tensor,
    lengths: Collection[int],
    indexed: Collection[int],
    may_say_where_to_write: bool,
    integers: Collection[int],
) -> Kind:
    """`lengths` are all those of the example, and `indexed` those that this input indexes."""
    x = example.cpu()
    if x.dtype == torch.bool and x.numel():
        return mask_kind(x)
    if not x.numel() or (x.element_size() < 4 and not indexed):
        return Kind("codes", resampled(x))
    low, high = int(x.min()), int(x.max())
    if x.dim() == 1 and low == 0 < high and high in lengths and (x.diff() >= 0).all():
        return Kind("offsets", _offsets(high, 0.25), _offsets(high, 0), exact_length=high)
    counts_up = x.dim() and x.shape[-1] >= 4 and bool((x == _positions(low)(x.shape, int)).all())
    if counts_up and not (indexed and may_say_where_to_write):
        return Kind("positions", _positions(low))
    if indexed:
        ignored = {int(v) for v in x[(x < 0) | (x >= min(indexed))].unique()[:4]}
        ignored |= {value for value in integers if value == -100}
        distinct = may_say_where_to_write and (_is_distinct(x) or _rows_are_distinct(x))
        if not distinct and not ignored and _is_top_k(x):
            return _top_k_kind(x, indexed, torch.iinfo(x.dtype).max)
        room = min(indexed) if distinct and _is_distinct(x) else None
        return Kind("indices", _indices(x, indexed, distinct, ignored), distinct_below=room)
    if x.dim() == 1 < x.numel() and low >= 0 and (total := int(x.sum())) in lengths and high > 1:
        return Kind("counts", _counts(total, 0.25), _counts(total, 0), exact_length=total)
    if (low, high) == (0, 1) and x.numel() >= 8:
        return mask_kind(x)
    # They may be indices or lengths that the reference reads one by one, so none may outgrow an
    # axis that holds it in the example.
    above = [length for length in lengths if length > high]
    if may_say_where_to_write and above and _is_distinct(x):
        slots = _indices(x, [min(above)], True, {low} if low < 0 else set())
        return Kind("indices", slots, distinct_below=min(above))
    if _is_top_k(x):
        return _top_k_kind(x, [length for length in above if length <= 2 * high + 2], high + 1)
    values = resampled(x)

    def draw(shape: Shape, now: Lengths) -> Tensor:
        ends = [now(length) - (length > high) for length in lengths if length >= high]
        top = min(ends, default=high)
        if top < low:
            raise NoValuesError(f"an axis is shorter than {low}, the least value in the example")
        return values(shape, now).clamp(max=min(top, high))

    return Kind("integers as in the example", draw)
