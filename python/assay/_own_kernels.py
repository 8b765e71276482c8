"""Keeps a library's function on that library's kernels, so that a report names what ran.

A function of the user's own is left alone: whatever it calls is what they ship.
"""

import importlib.util
import os
from functools import wraps
from typing import Any

from assay._signature import Function, layers_of, library_of

_SWITCH = "FLA_FLASH_QLA"  # FLA reads it on each call.


def _without_flashqla(function: Function) -> Function:
    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        before = os.environ.get(_SWITCH)
        os.environ[_SWITCH] = "0"
        try:
            return function(*arguments, **keywords)
        finally:
            if before is None:
                del os.environ[_SWITCH]
            else:
                os.environ[_SWITCH] = before

    return call


def on_own_kernels(function: Function, device: str) -> Function:
    library = library_of(function)
    if library == "fla":
        return _without_flashqla(function)
    # On a GPU, the wrappers around transformers' functions call FLA's if they can.
    if library == "transformers" and device == "cuda" and importlib.util.find_spec("fla"):
        *_, function = layers_of(function)
    return function
