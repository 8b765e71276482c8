"""A record of the truth's steps, which a model repeats without running the reference again.

In a loop over tokens the tensors are small, and nearly all the time goes to autograd and to finding
each tensor's twin. Those are the same for every model, unless a value decides what is called.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from assay._torch_reference.arithmetic import Arithmetic, Step
from assay._torch_reference.aten import Call, is_real
from assay._torch_reference.modes import unfused
from assay._torch_reference.shadows import Shadow, Shadows


class _Place(NamedTuple):
    """Of a tensor, in the storage whose shadow has this number."""

    number: int
    shape: torch.Size
    stride: tuple[int, ...]
    offset: int


def _place_of(tensor: Tensor, shadow: Shadow) -> _Place:
    return _Place(shadow.number, tensor.shape, tensor.stride(), tensor.storage_offset())


def _template(value: Any, sources: Iterator[Shadow]) -> Any:
    if isinstance(value, Tensor):
        return _place_of(value, next(sources)) if is_real(value) else value.clone()
    return [_template(item, sources) for item in value] if isinstance(value, list) else value


class _Replay:
    def __init__(self, arithmetic: Arithmetic) -> None:
        self.arithmetic = arithmetic
        self.shadows: dict[int, Shadow] = {}
        self.results: list[Tensor] = []

    def filled(self, template: Any) -> Any:
        if type(template) is _Place:
            return self.shadows[template.number].values.as_strided(*template[1:])
        if type(template) is list:
            return [self.filled(item) for item in template]
        return self.arithmetic.wide if template is Arithmetic.wide else template


@dataclass(slots=True)
class _Entry:
    uses: list[int]
    """The numbers of the shadows that it reads or makes."""
    ends: list[int] = field(default_factory=list, kw_only=True)
    """Those that no later entry uses."""

    def run(self, replay: _Replay) -> None:
        raise NotImplementedError


@dataclass(slots=True)
class _Load(_Entry):
    shadow: Shadow

    def run(self, replay: _Replay) -> None:
        values = self.shadow.values.to(replay.arithmetic.wide, copy=True)
        replay.shadows[self.shadow.number] = self.shadow.holding(values)


@dataclass(slots=True)
class _Compute(_Entry):
    step: Step
    """With templates for its arguments, and no sources. `uses` has them, and then the result."""
    result: _Place
    like: Shadow
    in_place: bool

    def run(self, replay: _Replay) -> None:
        known, arithmetic, shadows = self.step, replay.arithmetic, replay.shadows
        args = replay.filled(known.call.args)
        kwargs = {name: replay.filled(x) for name, x in known.call.kwargs.items()}
        call, target = Call(known.call.op, known.call.operator, args, kwargs), args[0]
        sources = [shadows[number] for number in self.uses[:-1]]
        step = Step(call, sources, known.traits, known.dtype, known.node)
        values = arithmetic.stored(
            step, arithmetic.result_of(step), self.like.dtype, self.like.traits
        )
        if self.in_place:
            if values is not target:
                target.copy_(values)
            return
        _, shape, stride, offset = self.result
        if not self.like.fits(values, stride):
            flat = values.new_zeros(self.like.length)
            flat.as_strided(shape, stride, offset).copy_(values)
            values = flat
        shadows[self.result.number] = shadow = self.like.holding(values)
        step.hand_on(shadow)


@dataclass(slots=True)
class _Read(_Entry):
    template: Any

    def run(self, replay: _Replay) -> None:
        replay.results.append(replay.filled(self.template).clone())


@dataclass(slots=True)
class _StartBackward(_Entry):
    traits: list[int]
    largest_output: int

    def run(self, replay: _Replay) -> None:
        saved = [replay.shadows[number] for number in self.uses]
        for shadow, traits in zip(saved, self.traits, strict=True):
            shadow.traits = traits
        replay.arithmetic.start_backward(saved, self.largest_output)


class Tape:
    def __init__(self, is_wanted: bool) -> None:
        self.is_whole = is_wanted
        """False after a call that it cannot hold. The models then run the reference itself."""
        self._entries: list[_Entry] = []

    def abandon(self) -> None:
        self.is_whole, self._entries = False, []

    def load(self, shadow: Shadow) -> None:
        if self.is_whole:
            self._entries.append(_Load([shadow.number], shadow.holding(shadow.values.clone())))

    def compute(self, step: Step, result: Tensor, shadow: Shadow, in_place: bool) -> None:
        call, sources = step.call, iter(step.sources)
        args = _template(call.args, sources)
        kwargs = {name: _template(x, sources) for name, x in call.kwargs.items()}
        known = Step(
            Call(call.op, call.operator, args, kwargs), [], step.traits, step.dtype, step.node
        )
        uses = [x.number for x in (*step.sources, shadow)]
        like = shadow.holding(None)
        self._entries.append(_Compute(uses, known, _place_of(result, shadow), like, in_place))

    def read(self, twin: Tensor, sources: list[Shadow]) -> None:
        if self.is_whole:
            self._entries.append(_Read([x.number for x in sources], _template(twin, iter(sources))))

    def start_backward(self, saved: list[Shadow], largest_output: int) -> None:
        if self.is_whole:
            numbers, traits = [x.number for x in saved], [x.traits for x in saved]
            self._entries.append(_StartBackward(numbers, traits, largest_output))

    def finish(self) -> None:
        last = {number: entry for entry in self._entries for number in entry.uses}
        for number, entry in last.items():
            entry.ends.append(number)

    def on(self, inputs: Iterable[Tensor]) -> "Tape":
        """The same steps on other inputs, which are laid out as those that it loaded first."""
        tape = Tape(is_wanted=True)
        shadows = Shadows(Arithmetic.wide, tape.load)
        for tensor in inputs:
            shadows.of(tensor)
        tape._entries += self._entries[len(tape._entries) :]
        return tape

    def replay(self, arithmetic: Arithmetic) -> list[Tensor]:
        """What was read, in that order."""
        replay = _Replay(arithmetic)
        # The casts that autocast made are on the tape already.
        with unfused(), torch.inference_mode(), torch._C._DisableAutocast():
            for entry in self._entries:
                entry.run(replay)
                for number in entry.ends:
                    del replay.shadows[number]
        return replay.results
