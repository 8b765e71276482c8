"""How the interpreter computes one call on the twins of its arguments."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from assay._torch_reference import decisions
from assay._torch_reference.aten import Call, is_move, tensors_in
from assay._torch_reference.modes import by_default
from assay._torch_reference.shadows import Shadow
from assay._torch_reference.ties import Choice


@dataclass(slots=True)
class Step:
    call: Call
    """On the twins."""
    sources: list[Shadow]
    """Of the floating-point arguments, in order."""
    traits: int
    """Those of all sources together."""
    dtype: torch.dtype | None
    """Of the first result, as the reference wrote it."""
    node: str
    """Autograd's name for what this is part of, or nothing in the forward pass."""
    term_sizes: Tensor | None = None
    largest_logits: Tensor | None = None
    """The arithmetic may set these two, for the result's twin."""

    def hand_on(self, result: Shadow) -> None:
        if self.call.operator.name not in ("_to_copy", "clone") or not self.sources:
            result.term_sizes, result.largest_logits = self.term_sizes, self.largest_logits
            return
        result.term_sizes = self.sources[0].term_sizes
        if result.values.shape == self.sources[0].values.shape:
            result.largest_logits = self.sources[0].largest_logits


class Arithmetic:
    """The truth: fp64, in which a cast to 16 or 32 bits does nothing."""

    wide = torch.float64

    def __init__(self) -> None:
        self.decided: list[Tensor] = []
        """What each discontinuous step got, so that a model can tell how far off it is there."""
        self.choices: dict[int, Choice] = {}
        """By their place in `decided`."""

    def result_of(self, step: Step) -> Any:
        if step.sources:
            return self.compute(step)
        # The result has the default type, as in arange(n) / n.
        with by_default(self.wide):
            return self.compute(step)

    def stored(self, step: Step, values: Tensor, dtype: torch.dtype, traits: int) -> Tensor:
        """A result, as it is kept where the reference has one of this type."""
        if is_move(step.call) and all(x.dtype == dtype for x in step.sources):
            return values
        if values.dtype != self.wide:
            if values.is_complex():
                return values
            values = values.to(self.wide)
        return self.rounded(values, dtype, traits)

    def compute(self, step: Step) -> Any:
        if (operand := decisions.operand_of(step)) is not None:
            self.decided.append(operand := operand.clone())
        result = decisions.quantised(step, step.call.run())
        if operand is not None and operand.dim() and step.call.operator.name in decisions.BY_RANK:
            indices = tensors_in(result)[-1].clone()
            self.choices[len(self.decided) - 1] = Choice(operand, indices, step.call["dim"])
        return result

    def sorted_integers(self, call: Call) -> Any:
        return call.run()

    def rounded(self, values: Tensor, dtype: torch.dtype, traits: int) -> Tensor:
        """The result of a step that the reference does in this type."""
        return values

    def start_backward(self, saved: list[Shadow], largest_output: int) -> None:
        """`saved` is what is still alive of the forward pass."""
