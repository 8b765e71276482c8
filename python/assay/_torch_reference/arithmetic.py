"""How the interpreter computes one call on the twins of its arguments."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from assay._torch_reference import decisions
from assay._torch_reference.aten import Call, tensors_in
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
    term_sizes: Tensor | None = None
    largest_logits: Tensor | None = None
    """The arithmetic may set these two, for the result's twin."""


class Arithmetic:
    """The truth: fp64, in which a cast to 16 or 32 bits does nothing."""

    wide = torch.float64

    def __init__(self) -> None:
        self.decided: list[Tensor] = []
        """What each discontinuous step got, so that a model can tell how far off it is there."""
        self.choices: dict[int, Choice] = {}
        """By their place in `decided`."""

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
