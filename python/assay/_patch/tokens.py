"""What a layer hands to the delta rule."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from assay.ops._gates import Gates
from assay.ops._product import Stream


class Tokens(NamedTuple):
    """With a batch axis. q and k are not yet normalised."""

    q: Tensor
    k: Tensor
    v: Tensor
    gates: Gates
    cu_seqlens: Tensor | None

    def stream(self) -> Stream:
        return self.q, self.k, self.v, *self.gates.computed()

    def sequences(self) -> int:
        return int(self.q.shape[0] if self.cu_seqlens is None else self.cu_seqlens.shape[0] - 1)

    def are_as_many_as_sequences(self) -> bool:
        return bool(self.q.shape[0] * self.q.shape[1] == self.sequences())

    def want_gradients(self, state: Tensor | None) -> bool:
        gates = self.gates
        inputs = (self.q, self.k, self.v, gates.g, gates.beta, gates.A_log, gates.dt_bias, state)
        return torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in inputs)

    def between(self, start: int, end: int) -> "Tokens":
        """Of a batch that is not packed."""
        updates = self.k.shape[1] // self.q.shape[1]
        rows = slice(start * updates, end * updates)
        g, beta = self.gates[:2]
        gates = Gates(None if g is None else g[:, start:end], beta[:, rows], *self.gates[2:])
        return Tokens(self.q[:, start:end], self.k[:, rows], self.v[:, rows], gates, None)


# From the tokens, the cached state if there is one, and whether the next is to be cached, to the
# output and that state. If it is to be cached, the given state may be updated in place.
Rule = Callable[[Tokens, Tensor | None, bool], tuple[Tensor, Tensor | None]]
