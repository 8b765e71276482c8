"""All that is inferred from a reference and its example."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any

import torch
from torch import Tensor

from assay._torch_reference.aten import UnsupportedError
from assay._torch_reference.axes import Axis, AxisFinder, Dimension, Extents, Length
from assay._torch_reference.cost import Cost
from assay._torch_reference.example import Caller, Example, Tensors, carried
from assay._torch_reference.integers import integer_kind
from assay._torch_reference.kinds import Kind, Lengths, real_kind, resampled, stated_kind
from assay._torch_reference.modes import drawing
from assay._torch_reference.signature import Signature
from assay._torch_reference.size_arguments import bind_size_arguments
from assay._torch_reference.structures import PAIRED, SQUARE
from assay._torch_reference.usage import Usage

_LONGER = 130  # Past two chunks of 64, so that a loop over chunks shows.
_MOST_TAPS = 16
_MOST_EXPERTS = 16


def extents_of(tensors: Tensors) -> Extents:
    return {(name, i): n for name, x in tensors.items() for i, n in enumerate(x.shape)}


class Survey:
    """Raises what the reference raises on the example."""

    def __init__(
        self,
        reference: Caller,
        example: Example,
        signature: Signature,
        stated_kinds: Mapping[str, Any],
        stated_axes: Mapping[str, list[Dimension]] | None,
    ) -> None:
        self._reference, self._example, self._signature = reference, example, signature
        self._example_extents = extents_of(example.tensors)
        self.usage = Usage(reference, example, signature, example.tensors)
        with drawing(0):
            self.kinds = {name: self._kind_of(name) for name in example.tensors}
            for name, kind in stated_kinds.items():
                self.kinds[name] = stated_kind(name, kind, example.tensors[name], self.kinds[name])
        self.guessed: list[str] = []
        """The inputs that lie in [0, 1] in the example, and get other values too."""
        passed = [x for x in example.plain if isinstance(x, int | float)]
        self._finder = AxisFinder(
            self._example_extents, self._attempt, passed, [*example.tensors, *signature.types]
        )
        unsplit = bind_size_arguments(example)
        if stated_axes is None:
            self._find_axes(unsplit)
        else:
            self._finder.state(stated_axes)
        self.axes, self.lengths = self._finder.axes, self._finder.lengths
        self.short = self.draw(self._finder.extents()) if self.axes else example.tensors
        self._at_short = (
            Usage(reference, example, signature, self.short) if self.axes else self.usage
        )
        self._probe_axes()
        self.looped = [name for name, axis in self.axes.items() if axis.is_looped]
        self._shorten_top_k()
        self._settle_signs()

    def _kind_of(self, name: str) -> Kind:
        example, use, tensor = self._example, self.usage, self._example.tensors[name]
        if tensor.is_floating_point():
            return real_kind(tensor, name in example.state, name in use.logits)
        writes = name in use.scattered if name in use.indexed else bool(self._signature.in_outs)
        lengths = set(self._example_extents.values())
        indexed = use.indexed.get(name, ())
        return integer_kind(tensor, lengths, indexed, writes, list(example.integers.values()))

    def _find_axes(self, unsplit: set[int]) -> None:
        example, pinned, even = self._example, [], []
        for name, position in self._example_extents:
            kind, is_last = self.kinds[name], position == example.tensors[name].dim() - 1
            if name in example.state or (is_last and example.types[name].is_complex):
                pinned.append((name, position))
            if is_last and any(structure in kind.structures for structure in PAIRED):
                even.append((name, position))
            if kind.exact_length or (is_last and SQUARE in kind.structures):
                unsplit.add(kind.exact_length or self._example_extents[name, position])
        self._finder.find(pinned, unsplit, even)

    def lengths_in(self, extents: Extents) -> Lengths:
        def now(length: int) -> int:
            same = [extents[at] for at, n in self._example_extents.items() if n == length]
            return min(same, default=length)

        return now

    def typed(self, name: str, values: Tensor) -> Tensor:
        """With the structure of this input's kind, and only such values as its type has."""
        values, dtype = self.kinds[name].shaped(values), self._example.types[name]
        if dtype.is_floating_point and dtype.itemsize == 1:
            values = values.float().clamp(torch.finfo(dtype).min, torch.finfo(dtype).max)
            return carried(values.to(dtype))
        return values.to(self._example.tensors[name].dtype)

    def draw(self, extents: Extents) -> dict[str, Tensor]:
        """Values like the example's, in other shapes."""
        tensors = {}
        with drawing(0):
            for name, example in self._example.tensors.items():
                if name in self._example.state and example.is_floating_point():
                    tensors[name] = example  # It keeps its shape, and may be large.
                    continue
                shape = tuple(extents[name, i] for i in range(example.dim()))
                draw = self.kinds[name].mild or self.kinds[name].draw or resampled(example)
                tensors[name] = self.typed(name, draw(shape, self.lengths_in(extents)))
        return tensors

    def _use(self, tensors: Callable[[], Tensors], with_backward: bool = False) -> Usage | None:
        try:
            return Usage(self._reference, self._example, self._signature, tensors(), with_backward)
        except UnsupportedError:
            raise
        except Exception:  # Any objection of the reference's is its answer.
            return None

    def _attempt(self, extents: Extents, with_backward: bool = False) -> Usage | None:
        return self._use(lambda: self.draw(extents), with_backward)

    def _probe_axes(self) -> None:
        at, seen, longer = self._finder.extents, {}, {}
        for name, axis in self.axes.items():
            sizes = [axis.short + axis.step * n for n in (1, 2, 3)]
            sizes += [axis.short * max(_LONGER // axis.short, 2)]
            uses: dict[int, Usage] = {}
            for n in sorted(set(sizes), reverse=True):  # The longest that it takes gives the cost.
                if use := self._attempt(at(**{name: n}), with_backward=not uses):
                    uses[n] = use
            seen[name] = dict(reversed(uses.items()))
            if seen[name]:
                longer[name] = max(seen[name]), seen[name][max(seen[name])].work
                axis.is_looped = len(longer[name][1]) > len(self._at_short.work) + 8
                axis.is_window = axis.example <= _MOST_TAPS and all(
                    n in use.constants["window"] or n - 1 in use.constants["padding"]
                    for n, use in seen[name].items()
                )
            smaller = [n * axis.step for n in (1, 2, 3, 4, 8) if n * axis.step < axis.short]
            axis.least = next((n for n in smaller if self._attempt(at(**{name: n}))), axis.short)
        self.output_lengths = {
            (output, i): self._fitted((output, i), seen)
            for output, x in self._at_short.outputs.items()
            for i in range(x.dim())
        }
        for axis in self.axes.values():
            axis.role = self._role_of(axis)
        short = {name: axis.short for name, axis in self.axes.items()}
        self.cost = Cost(self._example.device.type, short, self._at_short.work, longer)

    def _shorten_top_k(self) -> None:
        """A token takes a few experts, so this axis is no channel to stretch."""
        for name, kind in self.kinds.items():
            columns = self.lengths.get((name, self._example.tensors[name].dim() - 1))
            axis = self.axes.get(str(columns))
            if axis and kind.most_columns and axis.example < min(kind.most_columns, _MOST_EXPERTS):
                possible = range(axis.least, kind.most_columns + 1, axis.step)
                axis.sizes = sorted({axis.example, *(n for n in (1, 2, 3, 6, 8) if n in possible)})

    def _fitted(self, at: Dimension, seen: Mapping[str, Mapping[int, Usage]]) -> Length | None:
        """An output's length as a formula, if it has a simple one."""
        short = {name: axis.short for name, axis in self.axes.items()}
        base = extents_of(self._at_short.outputs)[at]
        example = {name: axis.example for name, axis in self.axes.items()}
        points = [(short, base), (example, extents_of(self.usage.outputs).get(at))]
        for name, uses in seen.items():
            points += [(short | {name: n}, extents_of(x.outputs).get(at)) for n, x in uses.items()]
        moved = [x for x in points[2:] if x[1] != base]
        axes = tuple(name for name in short if any(x[0][name] != short[name] for x in moved))
        found, product = Length(times=base), Length(axes).of
        if moved and moved[-1][1] is not None:
            slope = Fraction(moved[-1][1] - base, product(moved[-1][0]) - product(short))
            found = Length(axes, slope.numerator, slope.denominator)
            found = replace(found, plus=base - found.of(short))
        is_whole = math.prod(self.axes[name].step for name in axes) % found.over == 0
        is_right = found.times > 0 and all(found.of(sizes) == n for sizes, n in points)
        return found if is_whole and is_right else None

    def _role_of(self, axis: Axis) -> str:
        """Any part of an independent axis gives that of the outputs, and a sequence's start."""
        in_outputs = {at: x for at, x in self.output_lengths.items() if x and axis.name in x.axes}
        if not in_outputs:
            is_open = None in self.output_lengths.values()
            return "sequential" if axis.is_looped else "channel" if is_open else "summed"
        half = max(axis.short // axis.step // 2, 2) * axis.step
        tensors = self.draw(self._finder.extents(**{axis.name: 2 * half}))
        sizes = {name: each.short for name, each in self.axes.items()} | {axis.name: half}
        whole = self._use(lambda: tensors)

        def agrees(side: int) -> bool:
            use = self._use(lambda: _part(tensors, self.lengths, sizes, side))
            if use is None or whole is None:
                return False
            expected = _part(whole.outputs, in_outputs, sizes, side)
            return all(_is_near(use.outputs[name], expected[name]) for name, _ in in_outputs)

        if not agrees(0):
            return "sequential" if axis.is_looped else "channel"
        if not agrees(1):
            return "sequential"
        widest = max(tensors, key=lambda name: tensors[name].dim())
        is_last = axis.name in self.lengths[widest, tensors[widest].dim() - 1].axes
        is_last |= any(0 < i == self.usage.outputs[name].dim() - 1 for name, i in in_outputs)
        return "channel" if is_last else "independent"

    def _settle_signs(self) -> None:
        """An example with no negative value may be no more than `torch.rand`, or `torch.zeros`."""
        example = self._example
        drawn = [n for n, kind in self.kinds.items() if not kind.draw and n not in example.state]
        is_all_rand = all(self.kinds[n].is_guess for n in drawn)
        is_recurrent = any(axis.role == "sequential" for axis in self.axes.values())
        for name, kind in self.kinds.items():
            if not kind.is_guess or kind.name == "positive":
                continue
            x = self.short[name]
            with drawing(0):
                signed = self.typed(name, torch.randn(x.shape) - 1).to(x.device)
            use = self._use(lambda: {**self.short, name: signed})  # noqa: B023
            if use is None or _not_finite(use) > _not_finite(self._at_short):
                if kind.name != "fraction":
                    self.kinds[name] = replace(kind, name="positive", scale=kind.centre or 1)
            elif kind.name == "fraction" and is_all_rand and name in drawn:
                self.kinds[name] = replace(kind, name="activation")
                self.guessed.append(name)
            elif kind.name == "fraction" and not is_recurrent:  # There it is a gate.
                self.guessed.append(name)


def _part(
    tensors: Tensors, lengths: Mapping[Dimension, Length], sizes: Mapping[str, int], side: int
) -> dict[str, Tensor]:
    """The start of each tensor, or with `side` 1 its end, at these sizes."""
    parts = dict(tensors)
    for (name, i), length in lengths.items():
        kept = min(length.of(sizes), parts[name].shape[i])
        parts[name] = parts[name].narrow(i, side * (parts[name].shape[i] - kept), kept)
    return {name: x.contiguous() for name, x in parts.items()}


def _not_finite(use: Usage) -> int:
    return sum(int((~x.isfinite()).sum()) for x in use.outputs.values())


def _is_near(a: Tensor, b: Tensor) -> bool:
    if a.shape != b.shape:
        return False
    slack = 1e-4 if a.element_size() > 2 else 0.01
    a, b = (x.double().nan_to_num(0, 0, 0) for x in (a, b))
    return bool((a - b).norm() <= slack * b.norm())
