"""The keywords `axes` and `sizes`, with which a user overrides what would be inferred."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from assay._native import InputError
from assay._torch_reference.axes import Axis, Dimension
from assay._torch_reference.example import Example


def require_known(keyword: str, given: Any, known: Mapping[str, Any], what: str) -> None:
    if not isinstance(given, Mapping):
        raise InputError(f"{keyword} must be a mapping from the name of each {what}")
    for name in given.keys() - known.keys():
        names = ", ".join(known) or "there is none"
        raise InputError(f"{keyword} names {name}, which is no {what}: {names}")


def stated_axes(axes: Any, example: Example) -> dict[str, list[Dimension]]:
    """From {"x": "[rows, 64]"}. A number keeps its length, as does a tensor that is left out."""
    require_known("axes", axes, example.tensors, "input")
    groups: dict[str, list[Dimension]] = defaultdict(list)
    for tensor, text in axes.items():
        shape = list(example.tensors[tensor].shape)
        names = text.strip("[] ").replace(",", " ").split() if isinstance(text, str) else None
        if names is None or len(names) != len(shape):
            raise InputError(f"the axes of {tensor} are {text!r}, but its shape is {shape}")
        for position, (name, length) in enumerate(zip(names, shape, strict=True)):
            first = groups[name][0] if name in groups else (tensor, position)
            wanted = int(name) if name.isdecimal() else example.tensors[first[0]].shape[first[1]]
            if length != wanted:
                raise InputError(f"{tensor} has shape {shape}, but {name} is {wanted}")
            if not name.isdecimal():
                groups[name].append((tensor, position))
    return groups


def list_sizes(sizes: Any, axes: Mapping[str, Axis]) -> None:
    """From {"width": [128, 256]}, or {"width": 128}."""
    if not isinstance(sizes, Mapping):
        raise InputError('sizes must be "example", or a mapping from an axis to its lengths')
    require_known("sizes", sizes, axes, "axis")
    for name, given in sizes.items():
        listed = list(given) if isinstance(given, list | tuple | range) else [given]
        step = axes[name].step
        if not listed or any(type(size) is not int or size < 1 or size % step for size in listed):
            rule = f"positive multiples of {step}" if step > 1 else "positive integers"
            raise InputError(f"the sizes of {name} are {given!r}, but must be {rule}")
        axes[name].sizes = sorted(set(listed))
