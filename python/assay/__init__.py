"""assay tells the author of a GPU kernel whether it is right."""

import importlib
from typing import TYPE_CHECKING, Any

from assay import ncp, pace, reference, tasks
from assay._assert import assert_close
from assay._capture import capture
from assay._check import Failure, Report, check
from assay._native import InputError
from assay._operation import Rounding, register

if TYPE_CHECKING:
    from assay import ops as ops
    from assay._patch import patch as patch
    from assay.pytest_plugin import kernel_test as kernel_test

__all__ = [
    "Failure",
    "InputError",
    "Report",
    "Rounding",
    "assert_close",
    "capture",
    "check",
    "ncp",
    "pace",
    "reference",
    "register",
    "tasks",
]


def __getattr__(name: str) -> Any:
    # These need pytest and PyTorch, so they are imported when they are first used.
    if name == "kernel_test":
        return importlib.import_module("assay.pytest_plugin").kernel_test
    if name == "patch":
        return importlib.import_module("assay._patch").patch
    if name != "ops":
        raise AttributeError(f"module 'assay' has no attribute '{name}'")
    return importlib.import_module("assay.ops")
