"""What a chunked kernel rounds in a decay, and a loop over tokens does not.

It adds up the log gates of a chunk, and takes e to the difference of two such running sums. It
finds a gate's gradient as a running sum too, of large terms that cancel.
"""

import torch
from torch import Tensor

from assay._torch_reference.rounding import ROUNDOFF, Rounding, squared

_CHUNK = 64


class Decays:
    def __init__(self, tokens: list[int], rounding: Rounding) -> None:
        """`tokens` has the length of each axis that the reference loops over."""
        self._tokens, self._rounding = tokens, rounding
        self._running: dict[tuple[str, torch.Size], Tensor] = {}

    def _running_sum(self, what: str, x: Tensor) -> Tensor:
        """Over about a chunk of tokens, whether the call has them all or only the next."""
        along = [i for i, length in enumerate(x.shape) if length in self._tokens]
        if not along or x.shape[along[0]] == 1:
            before = self._running.get((what, x.shape), 0)
            now = self._running[what, x.shape] = before * (1 - 1 / _CHUNK) + x
            return now
        sums = x.double().cumsum(along[0]).movedim(along[0], 0)
        sums[_CHUNK:] -= sums[:-_CHUNK].clone()
        return sums.movedim(0, along[0])

    def log_gate(self, gate: Tensor) -> Tensor:
        # Chosen on the device, since a branch would wait for it at every token.
        is_gate = ~(gate > 0).any()
        size = self._running_sum("gates", gate.abs().nan_to_num(0, 0, 0) * is_gate)
        return self._rounding.off_by(gate, size, 1).clamp_(max=0).where(is_gate, gate)

    def gate_gradient(self, gradient: Tensor, of_decay: Tensor, decay: Tensor) -> Tensor:
        """`of_decay` is the gradient of e to the gate, and is as large as the terms that cancel."""
        is_gate = ~(decay > 1 + 8 * ROUNDOFF).any()
        squares = self._running_sum("gradients", squared(of_decay).nan_to_num(0, 0, 0) * is_gate)
        return self._after_cancelling(gradient, squares.sqrt() * is_gate)

    def _after_cancelling(self, gradient: Tensor, size: Tensor) -> Tensor:
        """Its terms come from products whose operands were rounded apart."""
        roundoffs = self._rounding.operand_roundoff() / ROUNDOFF / 4
        return self._rounding.off_by(gradient, size, max(roundoffs, 1))

    def from_products(self, gradient: Tensor, products: list[Tensor]) -> Tensor:
        """Even where it is 0, a kernel gets it from `products` that cancel, as in q·dq − k·dk."""
        squares = torch.zeros_like(gradient, dtype=torch.float64)
        for x in products:
            if x.shape[: gradient.dim()] == gradient.shape and x.numel():
                squares += squared(x).reshape(*gradient.shape, -1).sum(-1)
        along = [i for i, length in enumerate(gradient.shape) if length in self._tokens]
        # A chunk's terms are summed. The whole sequence's stand in for them, by their share.
        share = min(_CHUNK / max(gradient.shape[along[0]], 1), 1) if along else 1
        squares = squares.sum(along, True) if along else squares
        return self._after_cancelling(gradient, (share * squares).sqrt())
