"""The user's source files, which no output may overwrite."""

import inspect
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any


def imported_files() -> list[str]:
    # A lazy module would load itself if it were asked for an attribute in the usual way.
    modules = [x for x in list(sys.modules.values()) if issubclass(type(x), ModuleType)]
    files = [object.__getattribute__(module, "__dict__").get("__file__") for module in modules]
    return [file for file in files if isinstance(file, str)]


def file_of(function: Callable[..., Any]) -> str | None:
    """Where a function was written, even if that file was run and not imported."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    return getattr(code, "co_filename", None)
