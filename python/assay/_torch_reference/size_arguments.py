"""Integers among an example's arguments that state a size, as `n_columns` or `max_seqlen` do."""

import re
from collections.abc import Callable, Iterator
from functools import partial

import torch

from assay._torch_reference.example import Example, Tensors

_Size = Callable[[Tensors], int]
# An integer may equal a length by chance, and the reference need not even read it. So its name
# decides. A small one is more often a stride, a count of neighbours or the index of an axis.
_SETTING = re.compile(r"chunk|block|tile|window|group|warp|stage|split|bits|seed|top|kernel", re.I)
_SIZE = re.compile(r"^[A-Z]+$|^n(um)?_|^n(heads|cols|rows)$|heads|batch|len|size$|_dim$")
_SMALL = 8


def _sizes_of(example: Example) -> Iterator[_Size]:
    for name, tensor in example.tensors.items():
        for axis in reversed(range(tensor.dim())):
            yield partial(lambda name, axis, given: given[name].shape[axis], name, axis)
    for name, tensor in example.tensors.items():
        yield partial(lambda name, given: given[name].numel(), name)
        if tensor.dim() == 1 < tensor.numel() and tensor.dtype in (torch.int32, torch.int64):
            yield partial(lambda name, given: int(given[name].diff().max()), name)


def bind_size_arguments(example: Example) -> set[int]:
    """Makes them follow the tensors, and returns their values."""
    for name, value in example.integers.items():
        may_be_size = value >= _SMALL or (value > 1 and _SIZE.search(name))
        if may_be_size and not _SETTING.search(name):
            size = next((x for x in _sizes_of(example) if x(example.tensors) == value), None)
            example.derived |= {name: size} if size else {}
    return {example.integers[name] for name in example.derived}
