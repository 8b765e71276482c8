"""Lets Triton's interpreter run kernels that were written for a GPU, unchanged."""

import os
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch


def enable() -> None:
    """Call it before a kernel is imported."""
    os.environ["TRITON_INTERPRET"] = "1"
    import triton.language as tl
    from triton.language.extra import libdevice
    from triton.runtime import interpreter

    def tensor_of(values: Any, like: Any) -> Any:
        handle = interpreter.TensorHandle(values.astype(np.float32), tl.float32)
        return tl.tensor(handle, like)

    # The interpreter has no libdevice.
    libdevice.rsqrt = lambda x: tensor_of(1 / np.sqrt(x.handle.data), x.type)
    libdevice.tanh = lambda x: tensor_of(np.tanh(x.handle.data), x.type)
    convert = interpreter._implicit_cvt

    def converted(argument: Any) -> Any:
        """The compiler makes an fp32 of a Python float, and the interpreter does not."""
        is_float = isinstance(argument, float)
        return tensor_of(np.array([argument]), tl.float32) if is_float else convert(argument)

    interpreter._implicit_cvt = converted
    patch_tensor = interpreter._patch_lang_tensor

    def patch_with_index(tensor: Any, scope: Any) -> None:
        """Its scalars are arrays of one element, which NumPy 2.4 no longer takes for integers."""
        patch_tensor(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data.item()))

    interpreter._patch_lang_tensor = patch_with_index
    # Where Liger 0.5.4 finds no GPU, it goes on to ask a module that PyTorch does not have.
    vars(torch)["hip"] = SimpleNamespace(is_available=lambda: False)
    np.seterr(all="ignore")
