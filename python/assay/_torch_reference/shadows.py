"""A wider twin of each floating-point storage that a reference touches.

A twin belongs to a storage and not to a tensor, so views and writes through them need no care.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

# What is known of a storage's values. The first two pass to all that is computed from them.
VARIES = 1  # It depends on an input whose values assay draws.
NARROW = 2  # That input has the narrowest type of all.
INHERITED = VARIES | NARROW
INPUT = 4
STATISTIC = 8  # It comes from a reduction, and has not been spread out again.
EXPONENT = 16  # The backward pass takes e to this power, so no kernel could store it rounded.
TERMS = 32  # It is an elementwise product, whose sum would be a matrix product.
PRODUCT = 64  # It is a matrix product or an outer product.
BLANK = 128  # It is allocated, and nothing has written it.
SCALED = 256  # It is scaled by a statistic, and a kernel may save the result in its place.


@dataclass(slots=True, eq=False)
class Shadow:
    values: Tensor
    """Any tensor on a storage that is laid out as the original is."""
    dtype: torch.dtype
    """The original's."""
    length: int
    traits: int
    number: int
    term_sizes: Tensor | None = None
    """For a matrix product, how large the sums in each row would be if nothing cancelled."""
    largest_logits: Tensor | None = None
    """For a softmax, those of its rows."""

    def holding(self, values: Tensor) -> "Shadow":
        return Shadow(values, self.dtype, self.length, self.traits, self.number)

    def fits(self, values: Tensor, stride: tuple[int, ...]) -> bool:
        """Whether these can serve as its values, for an original of this stride."""
        is_whole = values.storage_offset() == 0 and values.numel() == self.length
        return bool(is_whole and values.stride() == stride)


def _parts(tensor: Tensor) -> Tensor:
    """A view with real elements."""
    if not tensor.is_complex():
        return tensor
    return torch.view_as_real(tensor.conj() if tensor.is_conj() else tensor)


class Shadows:
    def __init__(self, wide: torch.dtype, on_load: Callable[[Shadow], None]) -> None:
        self.wide, self._on_load, self._numbers = wide, on_load, count()
        self._of: WeakKeyDictionary[torch.UntypedStorage, Shadow] = WeakKeyDictionary()

    def alive(self) -> list[Shadow]:
        return list(self._of.values())

    def find(self, tensor: Tensor) -> Shadow | None:
        return self._of.get(tensor.untyped_storage())

    def of(self, tensor: Tensor) -> Shadow:
        """A storage that is new here, such as a constant's, starts with its own values."""
        storage, parts = tensor.untyped_storage(), _parts(tensor)
        shadow = self._of.get(storage)
        length = storage.nbytes() // parts.element_size()
        if shadow is None or shadow.length != length or shadow.dtype != parts.dtype:
            values = parts.as_strided((length,), (1,), 0).to(self.wide, copy=True)
            shadow = self._of[storage] = Shadow(values, parts.dtype, length, 0, next(self._numbers))
            self._on_load(shadow)
        return shadow

    def view(self, tensor: Tensor, shadow: Shadow) -> Tensor:
        parts = _parts(tensor)
        view = shadow.values.as_strided(parts.shape, parts.stride(), parts.storage_offset())
        if parts is tensor:
            return -view if tensor.is_neg() else view
        view = torch.view_as_complex(view)
        return view.conj() if tensor.is_conj() else view

    def attach(self, tensor: Tensor, values: Tensor, traits: int) -> Shadow:
        """For a result that has a storage of its own."""
        parts, wide = _parts(tensor), _parts(values.resolve_conj())
        length = tensor.untyped_storage().nbytes() // parts.element_size()
        shadow = Shadow(wide, parts.dtype, length, traits, next(self._numbers))
        if wide.dtype == self.wide and shadow.fits(wide, parts.stride()):
            self._of[tensor.untyped_storage()] = shadow
            return shadow
        shadow = self.of(tensor)
        shadow.traits = traits
        self.view(tensor, shadow).copy_(values)
        return shadow

    def forget(self, tensor: Tensor) -> None:
        del self._of[tensor.untyped_storage()]
