"""Arrays of any framework."""

from typing import Any

import numpy as np


def on_host(array: Any) -> Any:
    """The same values, as something that DLPack can hand over from host memory."""
    if hasattr(array, "detach"):
        return array.detach().cpu()
    if isinstance(array, list | tuple):
        return np.asarray(array)
    if hasattr(array, "__cuda_array_interface__") and hasattr(array, "get"):
        return array.get()
    return array
