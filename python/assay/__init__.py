"""assay tells the author of a GPU kernel whether it is right."""

import importlib
from types import ModuleType

from assay import ncp, pace, reference, tasks
from assay._capture import capture
from assay._check import Failure, Report, check
from assay._native import InputError

__all__ = [
    "Failure",
    "InputError",
    "Report",
    "capture",
    "check",
    "ncp",
    "pace",
    "reference",
    "tasks",
]


def __getattr__(name: str) -> ModuleType:
    # assay.ops needs PyTorch, so it is imported when it is first used.
    if name != "ops":
        raise AttributeError(f"module 'assay' has no attribute '{name}'")
    return importlib.import_module("assay.ops")
