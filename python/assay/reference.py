"""The true outputs of an operation."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from assay import _native
from assay._arrays import on_host

__all__ = ["layer", "run"]


def _sorted_out(arguments: Mapping[str, Any]) -> tuple[dict[str, Any], str]:
    """The tensors, and the options as JSON."""
    inputs, options = {}, {}
    for name, value in arguments.items():
        is_scalar_array = isinstance(value, np.ndarray) and value.ndim == 0
        if is_scalar_array or isinstance(value, bool | int | float | str | np.generic):
            options[name] = np.asarray(value).item()
        elif value is not None:
            inputs[name] = on_host(value)
    return inputs, json.dumps(options)


def run(
    op: str, /, *, conventions: Mapping[str, str | float] | None = None, **arguments: Any
) -> dict[str, NDArray[Any]]:
    """Computes `op` in float64, and returns its outputs by name, as NumPy arrays.

    `arguments` are the operation's tensors, as any DLPack arrays, and its options, as numbers,
    flags or words. One that is None is left out. Raises InputError, with the tensor's name and the
    cause.
    """
    return _native.reference(op, *_sorted_out(arguments), json.dumps(dict(conventions or {})))


def layer(**arguments: Any) -> dict[str, NDArray[Any]]:
    """The DeltaProduct layer on one sequence `x`, in float64. Returns its output as "y".

    With `d_y` it also returns a gradient for `x` and for each weight: "d_x", "d_w_q" and so on.
    """
    return _native.layer(*_sorted_out(arguments))
