"""Arrays of any framework."""

from typing import Any

import numpy as np

_DLPACK_CPU = 1


def on_host(array: Any) -> Any:
    """The same values, as something that DLPack can hand over from host memory.

    The array's own library makes the copy, so it follows the work on the caller's current stream.
    """
    if hasattr(array, "detach"):
        return array.detach().cpu()
    if isinstance(array, list | tuple | np.generic):
        return np.asarray(array)
    if hasattr(array, "__cuda_array_interface__") and hasattr(array, "get"):
        return array.get()
    if hasattr(array, "block_until_ready"):  # JAX, whose arrays may span devices.
        return np.asarray(array)
    if hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] != _DLPACK_CPU:
        return np.from_dlpack(array, device="cpu")
    return array
