"""Addresses such as "package.module:function" and "file.py:function", in both directions."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Callable
from functools import cache, reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from assay._native import InputError


def _import(source: str) -> ModuleType:
    if not source.endswith(".py"):
        # As `python -m` does, and the `assay` script would not.
        if os.getcwd() not in sys.path:
            sys.path.append(os.getcwd())
        return importlib.import_module(source)
    path = Path(source).resolve()
    if not path.is_file():
        raise FileNotFoundError("there is no such file")
    name = path.stem if path.stem not in sys.modules else f"_assay_target_{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    spec.loader.exec_module(module)
    return module


def import_source(source: str) -> ModuleType:
    """From "package.module" or "file.py"."""
    try:
        return _import(source)
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot import {source}: {type(error).__name__}: {error}") from error


def finder() -> Callable[[str], Any]:
    """Finds what addresses name, and runs a file that several of them share only once."""
    module_of = cache(import_source)

    def find(address: str) -> Any:
        source, _, name = address.rpartition(":")
        if not source or not name:
            raise InputError(
                f"'{address}' names no function: write module:function or file.py:function"
            )
        try:
            return reduce(getattr, name.split("."), module_of(source))
        except AttributeError as error:
            raise InputError(f"{source} has no {name}") from error

    return find


def address_of(function: Callable[..., Any]) -> str:
    """An address at which another process finds this very function, or "" if there is none."""
    module = sys.modules.get(getattr(function, "__module__", ""))
    if module is None or module.__name__ == "__main__":
        return ""
    name = getattr(function, "__name__", "")
    if not name:  # The `kernels` package leaves an object in the function's place.
        name = next((key for key, value in vars(module).items() if value is function), "")
    if getattr(module, name, None) is not function:
        return ""
    file = getattr(module, "__file__", None)
    # A file outside any package may be importable only by this process, as pytest's files are.
    return f"{file}:{name}" if file and not module.__package__ else f"{module.__name__}:{name}"
