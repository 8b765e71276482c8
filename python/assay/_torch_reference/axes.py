"""Finds which lengths of an example can change, and which must change with them.

The reference is the judge of that: it is called on other shapes, and those that it takes count.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from assay._native import InputError
from assay._torch_reference.example import unused_name
from assay._torch_reference.usage import Usage

Dimension = tuple[str, int]
Extents = dict[Dimension, int]
Attempt = Callable[[Extents], Usage | None]
"""None if the reference refuses."""

_MOST_SPLITS = 48
_LEAST_TELLING = 8  # A factor or a bound may equal a shorter length by chance.
# While lengths are tried, those that are known to be free are short, and unlike each other.
_SHORT = (19, 17, 13, 11, 7, 5)


@dataclass(frozen=True)
class Length:
    """The product of some axes, times a fraction, plus a constant."""

    axes: tuple[str, ...] = ()
    times: int = 1
    over: int = 1
    plus: int = 0

    def of(self, sizes: Mapping[str, int]) -> int:
        return math.prod(sizes[axis] for axis in self.axes) * self.times // self.over + self.plus

    def __str__(self) -> str:
        text = "*".join([str(self.times)] * (self.times != 1 or not self.axes) + [*self.axes])
        return text + f"/{self.over}" * (self.over != 1) + f"{self.plus:+}" * (self.plus != 0)


@dataclass
class Axis:
    name: str
    example: int
    short: int
    step: int = 1
    """Each size is a multiple of it."""
    least: int = 1
    role: str = "channel"
    is_looped: bool = False
    is_window: bool = False
    """It counts the few taps of a convolution."""
    sizes: list[int] | None = None
    """If the user lists them."""


def _repeats(dimensions: Collection[Dimension]) -> bool:
    return len({tensor for tensor, _ in dimensions}) < len(dimensions)


def _steps_of(length: int) -> list[int]:
    return [n for n in (1, 2, 3, 4, 8, 16, 32, 64, 128) if n < length and length % n == 0] + [
        length
    ]


def _is_hard_coded(length: int, uses: list[Usage], passed: Collection[float]) -> bool:
    """Whether a constant that fits the example's length stays when that length changes.

    A reference that scales by 64 ** -0.5 takes other head sizes, but is not meant for them.
    """
    telling: dict[str, set[float]] = {}
    if uses[0].constants["window"] != uses[1].constants["window"]:
        telling["padding"] = {length - 1, length // 2}
    if length >= _LEAST_TELLING:
        telling["factor"] = {length, 1 / length, length**0.5, length**-0.5, length**-0.25}
    if length >= _LEAST_TELLING and all(len(use.constants["bound"]) <= 4 for use in uses):
        telling["bound"] = {length, length / 2}
    if any(math.isclose(x, y) for x in passed for y in telling.get("factor", ())):
        del telling["factor"]  # The kernel is told of it too.
    return any(
        all(any(math.isclose(x, value) for x in use.constants[purpose]) for use in uses)
        for purpose, values in telling.items()
        for value in values
    )


class AxisFinder:
    def __init__(
        self, example: Extents, attempt: Attempt, passed: Collection[float], taken: Collection[str]
    ) -> None:
        """`passed` has the plain numbers among the arguments, and `taken` the tensors' names."""
        self._example, self._attempt, self._taken = example, attempt, taken
        self._passed: Collection[float] | None = passed
        self._even: Collection[Dimension] = ()
        self.axes: dict[str, Axis] = {}
        self.lengths = {dimension: Length(times=n) for dimension, n in example.items()}

    def extents(self, **changed: int) -> Extents:
        sizes = {name: axis.short for name, axis in self.axes.items()} | changed
        return {dimension: length.of(sizes) for dimension, length in self.lengths.items()}

    def find(
        self, pinned: Collection[Dimension], unsplit: Collection[int], even: Collection[Dimension]
    ) -> None:
        """Equal lengths in `unsplit` stay one axis. A dimension in `even` stays so."""
        by_length: dict[int, list[Dimension]] = defaultdict(list)
        for dimension, length in self._example.items():
            if dimension not in pinned:
                by_length[length].append(dimension)
        self._even = even
        waiting: list[list[Dimension]] = []
        # The longest come first, since all later calls are quicker once they are short.
        for length in sorted(by_length.keys() - {0, 1}, reverse=True):
            group = by_length[length]
            while _repeats(group) and length not in unsplit and (part := self._split_off(group)):
                group = [dimension for dimension in group if dimension not in part]
            if group and not self._free(group, 1):
                waiting.append(group)
        if (first := next(iter(self._example), None)) in by_length[1]:
            self._free([dimension for dimension in by_length[1] if dimension[1] == first[1]], 1)
        for group in reversed(waiting):
            if not self.lengths[group[0]].axes:
                self._free_with_others(group, [other for other in waiting if other is not group])

    def state(self, groups: Mapping[str, list[Dimension]]) -> None:
        """The axes that the user names. Only the steps in which they change are left to find."""
        self._passed = None
        for name, group in groups.items():
            steps = _steps_of(self._example[group[0]])
            if not any(self._free(group, step, name=name) for step in steps):
                raise InputError(f"the reference takes no other length for the axis {name}")

    def _split_off(self, group: list[Dimension]) -> list[Dimension] | None:
        """Two axes of one tensor are equal by chance, if the reference takes them apart."""
        places = [[*own, None] for _, own in itertools.groupby(group, key=lambda x: x[0])]
        choices = itertools.islice(itertools.product(*places), 4096)
        parts = [part for choice in choices if (part := [x for x in choice if x is not None])]
        parts.sort(key=lambda part: (-len(part), len({position for _, position in part})))
        for step in (1, 2):
            for part in parts[:_MOST_SPLITS]:
                if self._free(part, step):
                    return part
        return None

    def _free_with_others(self, group: list[Dimension], others: list[list[Dimension]]) -> None:
        for step in _steps_of(self._example[group[0]]):
            for followers in self._followers(group, others):
                if (followers or step > 1) and self._free(group, step, followers):
                    return

    def _followers(
        self, group: list[Dimension], others: list[list[Dimension]]
    ) -> Iterator[dict[Dimension, Length]]:
        """Ways in which longer lengths could follow this one. Its axis is called "" in them."""
        length, ways = self._example[group[0]], []
        for other in others:
            old, size = self.lengths[other[0]], self._example[other[0]]
            is_axis = any(old == Length((name,)) for name in self.axes)
            if size <= length or old.plus or is_axis:
                continue
            options = []
            if size % length == 0:
                common = math.gcd(old.times, old.over * length)
                times, over = old.times // common, old.over * length // common
                options.append(Length((*old.axes, ""), times, over))
            if not old.axes:
                options.append(Length(("",), plus=size - length))
            ways.append([dict.fromkeys(other, option) for option in options])
        for count in range(3):
            for chosen in itertools.combinations(ways[-4:], count):
                for picks in itertools.product(*chosen):
                    yield {dimension: way for pick in picks for dimension, way in pick.items()}

    def _free(
        self,
        group: list[Dimension],
        step: int,
        followers: Mapping[Dimension, Length] | None = None,
        name: str = "",
    ) -> bool:
        """Makes the group an axis, if the reference takes it both longer and shorter."""
        length = self._example[group[0]]
        if length % step or (step % 2 and any(dimension in self._even for dimension in group)):
            return False
        tensor, position = group[0]
        name = name or unused_name(f"{tensor}{'_' * tensor[-1].isdigit()}{position}", self._taken)
        before = self.lengths
        self.lengths = before | dict.fromkeys(group, Length((name,)))
        for dimension, way in (followers or {}).items():
            self.lengths[dimension] = replace(way, axes=tuple(x or name for x in way.axes))
        taken = {axis.short for axis in self.axes.values()}
        shorts = [n * step for n in _SHORT if n * step < length and n * step not in taken]
        if shorts and self._takes(name, [shorts[0], shorts[0] + step], length):
            short = shorts[0]
        elif self._takes(name, [length + step, length - step or length + 2 * step], length):
            short = length
        else:
            self.lengths = before
            return False
        self.axes[name] = Axis(name, length, short, step)
        return True

    def _takes(self, name: str, sizes: list[int], length: int) -> bool:
        uses = []
        for size in sizes:
            if (use := self._attempt(self.extents(**{name: size}))) is None:
                return False
            uses.append(use)
        # Coordinates are picked one by one, so the reference would ignore any further ones.
        reaches = {use.reach[size] for size, use in zip(sizes, uses, strict=True)}
        is_picked = length < _LEAST_TELLING and reaches == {length}
        return self._passed is None or not (is_picked or _is_hard_coded(length, uses, self._passed))
