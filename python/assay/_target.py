"""Python functions as kernels for the engine."""

import importlib
import importlib.util
import inspect
import json
import os
import sys
import traceback
from collections.abc import Callable
from functools import partial, reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from assay import _decode, _delta, _native
from assay._native import InputError

LAUNCHER = [sys.executable, "-m", "assay"]
# By a parameter that tells each from those after it.
_DECODE_PRESETS = {
    "mixed_qkv": "vllm-packed",
    "ssm_state_indices": "vllm",
    "initial_state_indices": "flashinfer-decode",
}


class PythonKernel:
    """What the engine calls. `overrides` is the JSON that declares the function."""

    def __init__(self, function: Callable[..., Any], overrides: str, address: str) -> None:
        stated = json.loads(overrides)
        guessed = {}
        if stated.get("like") == "auto":
            del stated["like"]
            guessed = _guess_declaration(function)
        resolved = json.loads(_native.resolve(json.dumps(guessed | stated)))
        self.address = address
        self.name = address or getattr(function, "__qualname__", type(function).__name__)
        own: dict[str, Any] = {"allocates_outputs": True, **guessed}
        if resolved["op"] == "delta.decode":
            own["domain"] = _decode.domain_of(resolved["like"], function)
        self.declaration = json.dumps(own)
        try:
            import torch
        except ImportError as error:
            raise InputError(f"a Python target needs PyTorch: {error}") from error
        on_gpu = resolved["device"] == "cuda" and torch.cuda.is_available()
        self.gpu_index = torch.cuda.current_device() if on_gpu else 0
        self._outputs: list[str] = resolved["outputs"]
        self._in_outs: list[str] = resolved["in_outs"]
        self._function = _adapted(function, resolved["op"], resolved["like"])

    def run(self, views: dict[str, Any], options: dict[str, float], stream: int) -> None:
        from assay import _torch_call

        timing = bool(options.pop("timing", False))
        typed = {name: bool(x) if name in _delta.FLAGS else x for name, x in options.items()}
        with _torch_call.on_stream(stream):
            _torch_call.call(self._function, views, typed, self._outputs, self._in_outs, timing)

    @staticmethod
    def explain(error: Exception) -> str:
        from assay._torch_call import WrongResultError

        if isinstance(error, NotImplementedError | WrongResultError):
            return str(error)
        place = traceback.extract_tb(error.__traceback__)[-1]
        return f"{type(error).__name__}: {error} ({Path(place.filename).name}:{place.lineno})"


def _guess_declaration(function: Callable[..., Any]) -> dict[str, str]:
    """The preset or operation whose signature this is."""
    try:
        names = inspect.signature(function).parameters
    except (TypeError, ValueError) as error:
        raise InputError(f"like=auto needs a signature, so name a preset: {error}") from error
    for name, like in _DECODE_PRESETS.items():
        if name in names:
            return {"like": like}
    if "use_qk_l2norm_in_kernel" not in names:
        return {"op": "delta.prefill"}
    if "num_householder" in names:
        return {"like": "fla-product"}
    return {"like": "fla" if "scale" in names else "transformers"}


def _call_by_name(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    # `dense` only says that the lengths are equal, so a function need not know of it.
    if "dense" not in inspect.signature(function).parameters:
        arguments.pop("dense", None)
    return function(**arguments)


def _adapted(function: Callable[..., Any], op: str, like: str) -> Callable[[dict[str, Any]], Any]:
    """The function, taking the operation's tensors and options in one dictionary."""
    adapters = _decode.ADAPTERS if op == "delta.decode" else _delta.ADAPTERS
    call = partial(adapters.get(like, _call_by_name), function)
    if op == "delta.backward" and (like or "d_o" not in inspect.signature(function).parameters):
        return partial(_delta.by_autograd, call)
    return call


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


def load(address: str, overrides: str) -> PythonKernel:
    """From "package.module:function" or "file.py:function"."""
    if json.loads(overrides).get("like") != "auto":
        _native.resolve(overrides)  # A mistake here should not wait for a slow import.
    source, _, name = address.rpartition(":")
    if not source or not name:
        raise InputError(
            f"'{address}' names no function: write module:function or file.py:function"
        )
    try:
        module = _import(source)
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot import {source}: {type(error).__name__}: {error}") from error
    try:
        function = reduce(getattr, name.split("."), module)
    except AttributeError as error:
        raise InputError(f"{source} has no {name}") from error
    if not callable(function):
        raise InputError(f"{address} is a {type(function).__name__}, not a function")
    return PythonKernel(function, overrides, address)


def address_of(function: Callable[..., Any]) -> str:
    """An address at which another process finds this very function, or "" if there is none."""
    module = sys.modules.get(getattr(function, "__module__", ""))
    name = getattr(function, "__name__", "")
    if (
        module is None
        or module.__name__ == "__main__"
        or getattr(module, name, None) is not function
    ):
        return ""
    file = getattr(module, "__file__", None)
    # A file outside any package may be importable only by this process, as pytest's files are.
    return f"{file}:{name}" if file and not module.__package__ else f"{module.__name__}:{name}"
