"""A near tie leaves open which of the tied elements an index points to, and nothing else."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from assay._torch_reference.decisions import slack_of


@dataclass(frozen=True)
class Choice:
    """One argmax, top-k or sort of the truth's."""

    operand: Tensor
    indices: Tensor
    dim: int | None

    def gives(self, output: Tensor) -> bool:
        return bool(torch.equal(output.flatten().long(), self.indices.flatten()))

    def objection(self, given: Tensor, operands: Iterable[Tensor]) -> tuple[str, int] | None:
        """What is wrong with the indices, and at which of them. `operands` has the models' own."""
        places = torch.arange(given.numel(), device=self.indices.device)
        values, chosen, wanted, places = (
            self._in_rows(x) for x in (self.operand, given, self.indices, places)
        )
        if (outside := (chosen < 0) | (chosen >= values.shape[-1])).any():
            return "is out of range", int(places[outside][0])
        ascending, order = chosen.sort()
        if (repeats := ascending.diff() == 0).any():
            return "has an index twice", int(places.gather(-1, order)[..., 1:][repeats][0])
        # Their order has been judged already.
        found, order = values.gather(-1, chosen).sort()
        gaps = (found - values.gather(-1, wanted).sort().values).abs()
        wrong, models = gaps > 0, iter(operands)
        while wrong.any():
            if (operand := next(models, None)) is None:
                return "is none of the tied elements", int(places.gather(-1, order)[wrong][0])
            overflows = ~operand.isfinite() & (operand != self.operand)
            slack = slack_of(operand, self.operand).masked_fill(overflows, torch.inf)
            wrong &= gaps > 2 * self._in_rows(slack).amax(-1, True)
        return None

    def _in_rows(self, x: Tensor) -> Tensor:
        """The operand or the indices, with the axis of the choice last."""
        if self.dim is None:
            return x.to(self.indices.device).flatten()
        rows = [*self.operand.shape]
        rows[self.dim] = -1
        return x.to(self.indices.device).reshape(rows).movedim(self.dim, -1)
