"""Python functions as kernels for the engine."""

import importlib
import importlib.util
import json
import os
import sys
from collections.abc import Callable
from functools import partial, reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from assay import _autograd, _call, _decode, _delta, _frameworks, _native, _ncp_adapters
from assay._guess import guess_declaration
from assay._native import InputError
from assay._own_kernels import on_own_kernels
from assay._script import Subject, script_for
from assay._signature import parameters_of

LAUNCHER = [sys.executable, "-m", "assay"]


class PythonKernel:
    """What the engine calls. `overrides` is the JSON that declares the function."""

    def __init__(self, function: Callable[..., Any], overrides: str, address: str) -> None:
        stated = json.loads(overrides)
        guessed = {}
        if stated.get("like") == "auto":
            del stated["like"]
            guessed = guess_declaration(function, op_is_stated="op" in stated)
        resolved = json.loads(_native.resolve(json.dumps(guessed | stated)))
        self.address = address
        self.name = address or getattr(function, "__qualname__", type(function).__name__)
        own: dict[str, Any] = {"allocates_outputs": True, **guessed}
        if resolved["op"] == "delta.decode":
            own["domain"] = _decode.domain_of(resolved["like"], function)
        elif resolved["like"] == "transformers" and "cu_seqlens" in parameters_of(function):
            own["domain"] = {"packed": [False, True]}
        elif not resolved["like"]:
            asked = resolved["on_request"].keys() & parameters_of(function)
            knobs = [resolved["on_request"][parameter] for parameter in asked]
            own["domain"] = {knob: resolved["choices"][knob] for knob in knobs}
        self.declaration = json.dumps(own)
        self.families: list[str] = resolved["families"]
        self._resolved = resolved
        self._function = _adapted(on_own_kernels(function, resolved["device"]), resolved)
        needs_torch = f"the preset {resolved['like']}" if resolved["like"] else ""
        if _takes_autograd(function, resolved["op"], resolved["like"]):
            needs_torch = "autograd"
        self._framework = _frameworks.choose(stated.get("arrays"), resolved["device"], needs_torch)
        self._held = _call.HeldResults()
        self._store_later: Callable[[], None] | None = None
        self.gpu_index = self._framework.gpu_index() if resolved["device"] == "cuda" else 0
        self._subject = Subject(
            function=function,
            name=self.name,
            address=address,
            arrays=self._framework.module,
            operation=resolved,
            adapt=partial(_adapted, resolved=resolved),
        )

    def start_job(self) -> None:
        self._store_later = None
        self._held = _call.HeldResults()

    def run(self, views: dict[str, Any], options: dict[str, float], stream: int) -> None:
        timing = bool(options.pop("timing", False))
        typed = {name: self._typed(name, number) for name, number in options.items()}
        with self._framework.working_on(stream):
            store = _call.call(
                self._framework, self._held, self._function, views, typed, self._resolved, timing
            )
            if timing:
                self._store_later = store
            else:
                store()

    def finish(self, stream: int) -> None:
        """Copies the results of a timed call, now that the clock has stopped."""
        store, self._store_later = self._store_later, None
        if store is not None:
            with self._framework.working_on(stream):
                store()

    def _typed(self, option: str, number: float) -> Any:
        if option in self._resolved["words"]:
            return self._resolved["words"][option][int(number)]
        if option in _delta.FLAGS:
            return bool(number)
        kinds = {type(choice) for choice in self._resolved["choices"].get(option, ())}
        if kinds == {bool}:
            return bool(number)
        return int(number) if kinds <= {int} and number.is_integer() else number

    def script_for(self, saved: Any, views: dict[str, Any], contents: str) -> Any:
        return script_for(self._subject, self._typed, saved, views, contents)

    explain = staticmethod(_call.explain)
    is_decline = staticmethod(_call.is_decline)


def _call_by_name(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    # `dense` only says that the lengths are equal, so a function need not know of it.
    # And cu_seqlens itself shows whether there are spare rows.
    for hint in {"dense", "spare_rows"} - parameters_of(function).keys():
        arguments.pop(hint, None)
    return function(**arguments)


def _takes_autograd(function: Callable[..., Any], op: str, like: str) -> bool:
    if like:
        return op.endswith("backward")
    return op == "delta.backward" and "d_o" not in parameters_of(function)


def _adapted(
    function: Callable[..., Any], resolved: dict[str, Any]
) -> Callable[[dict[str, Any]], Any]:
    """The function, taking the operation's tensors and options in one dictionary."""
    op, like = resolved["op"], resolved["like"]
    adapters: dict[str, Callable[..., Any]] = {**_delta.ADAPTERS, **_ncp_adapters.ADAPTERS}
    if op == "delta.decode":
        adapters = {**_decode.ADAPTERS}
    call = partial(adapters.get(like, _call_by_name), function)
    if not _takes_autograd(function, op, like):
        return call
    results = ("o", "final_state") if op == "delta.backward" else ("loss",)
    return partial(_autograd.gradients_of, call, results, resolved["outputs"])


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


def load(address: str, overrides: str) -> PythonKernel:
    """From "package.module:function" or "file.py:function"."""
    stated = json.loads(overrides)
    may_bring_its_op = "op" in stated and stated["op"] not in _native.operations()
    if stated.get("like") != "auto" and not may_bring_its_op:
        _native.resolve(overrides)  # A mistake here should not wait for a slow import.
    source, _, name = address.rpartition(":")
    if not source or not name:
        raise InputError(
            f"'{address}' names no function: write module:function or file.py:function"
        )
    module = import_source(source)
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
