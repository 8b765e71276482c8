"""The gradients of a decode step.

The step overwrites the states that they need. So the same step is also taken by `delta_product`, on
a copy of those states, and lends its graph to the kernel's results without changing their values.
"""

import torch
from torch import Tensor

from assay.ops._product import delta_product


def _with_graph_of(twin: Tensor, value: Tensor) -> Tensor:
    return value.detach() + (twin - twin.detach()).to(value.dtype)


def _where(rows: Tensor, chosen: Tensor, other: Tensor | float) -> Tensor:
    return torch.where(rows.view(-1, *[1] * (chosen.dim() - 1)), chosen, other)


class Twin:
    """Made before the step."""

    def __init__(
        self,
        stream: tuple[Tensor, Tensor, Tensor, Tensor | None, Tensor],
        pool: Tensor,
        slots: Tensor,
        cu_seqlens: Tensor | None,
        fresh: Tensor | None,
        scale: float,
        l2norm: bool,
    ) -> None:
        tokens = torch.arange(len(stream[0]) + 1, device=pool.device)
        offsets = tokens if cu_seqlens is None else cu_seqlens
        has_slot = (slots >= 0) & (slots < len(pool))
        # Padding gets the place past the pool's last.
        self._slots = slots.long().where(has_slot, len(pool))
        self._counts = has_slot[torch.bucketize(tokens[:-1], offsets[1:-1], right=True)]
        reads = has_slot if fresh is None else has_slot & ~fresh
        states = _where(reads, pool[self._slots.clamp(max=len(pool) - 1)].float(), 0)
        self._o, self._states = delta_product(
            *stream, scale=scale, initial_state=states, cu_seqlens=offsets, l2norm=l2norm
        )

    def attach(self, o: Tensor, pool: Tensor) -> Tensor:
        """After the step. The pool joins the graph only if it requires a gradient already."""
        if pool.requires_grad:
            sequences = torch.arange(len(self._slots), device=pool.device)
            owners = sequences.new_full([len(pool) + 1], -1).scatter(0, self._slots, sequences)[:-1]
            pool.copy_(_where(owners >= 0, _with_graph_of(self._states[owners], pool), pool))
        return _where(self._counts, _with_graph_of(self._o, o), o)
