"""Arguments on their way to the C++ side."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from assay._arrays import on_host
from assay._native import InputError


def as_json(settings: Mapping[str, Any]) -> str:
    """Leaves out those that are None."""
    plain = {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in settings.items()
        if value is not None
    }
    try:
        return json.dumps(plain)
    except TypeError as error:
        raise InputError(f"an option must be a number, a flag or a word: {error}") from error


def as_array(value: Any) -> Any:
    if isinstance(value, np.generic):
        return np.asarray(value)
    if isinstance(value, int | float):
        # What .item() returns has lost its type, and was most likely computed in fp32.
        return np.asarray(value, dtype=np.float32)
    return on_host(value)


def as_arrays(values: Any) -> dict[str, Any]:
    """Leaves out those that are None, as PyTorch's unused gradients are."""
    if not isinstance(values, Mapping):
        raise InputError(f"expected arrays by name, not a {type(values).__name__}")
    return {str(name): as_array(value) for name, value in values.items() if value is not None}
