"""Calls a Python function on the engine's buffers."""

import dis
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from assay import _native
from assay._arrays import on_host
from assay._frameworks import Framework

_ARRAY_LIBRARIES = {"torch", "triton", "numpy", "scipy", "jax", "jaxlib", "cupy", "cupyx"}
_TYPE_NAMES = {"float64": "fp64", "float32": "fp32", "float16": "fp16", "bfloat16": "bf16"}


class WrongResultError(Exception):
    """The function returned something other than the operation's outputs."""


class RefusalError(NotImplementedError):
    """The function refused a size or a layout that nobody had said it takes."""


def is_decline(error: Exception) -> bool:
    """Whether the kernel's own code says, by `raise NotImplementedError`, that it lacks the case.

    PyTorch raises the same for an operator that lacks a type, and that is a crash.
    """
    return isinstance(error, NotImplementedError) and is_deliberate(error)


def is_deliberate(error: BaseException) -> bool:
    """Whether it comes from a `raise` statement outside the array libraries."""
    last = error.__traceback__
    if last is None:
        return False
    while last.tb_next is not None:
        last = last.tb_next
    package = last.tb_frame.f_globals.get("__name__", "").partition(".")[0]
    instruction = dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]]
    return instruction == "RAISE_VARARGS" and package not in _ARRAY_LIBRARIES


def explain(error: Exception, *, always_in_full: bool = False) -> str:
    if (is_decline(error) or isinstance(error, WrongResultError)) and not always_in_full:
        text = str(error)
    else:
        place = traceback.extract_tb(error.__traceback__)[-1]
        text = f"{type(error).__name__}: {error} ({Path(place.filename).name}:{place.lineno})"
    # The engine takes UTF-8, which has no lone surrogates, and ends it at a zero byte.
    return text.encode(errors="replace").decode().replace("\0", " ")


def by_name(returned: Any, names: Sequence[str], in_outs: Sequence[str] = ()) -> Mapping[str, Any]:
    """From a mapping, a tuple in the operation's order, or a lone array."""
    if isinstance(returned, Mapping):
        return returned
    if returned is None and not names:
        return {}
    if hasattr(returned, "shape") and len(names) == 1:
        return {names[0]: returned}
    for all_names in (names, [*names, *in_outs]):
        if isinstance(returned, tuple | list) and len(returned) == len(all_names):
            return dict(zip(all_names, returned, strict=True))
    raise WrongResultError(f"it returned {type(returned).__name__}, not ({', '.join(names)})")


def _lengths(names: Sequence[str], in_outs: Sequence[str]) -> tuple[int, int]:
    return len(names), len(names) + len(in_outs)


def _type_name(array: Any) -> str:
    name = str(array.dtype).removeprefix("torch.")
    return _TYPE_NAMES.get(name, name)


def _require_type(name: str, result: Any, view: Any, others: Sequence[str]) -> None:
    dtype, shape = _native.type_of(view)
    if not hasattr(result, "shape"):
        raise WrongResultError(f"{name} is {type(result).__name__}, not {dtype} {shape}")
    allowed = {dtype, *others}
    # NumPy has no bf16, and JAX by default no int64.
    if dtype == "bf16" and isinstance(result, np.ndarray | np.generic):
        allowed.add("fp32")
    if dtype == "int64" and hasattr(result, "block_until_ready"):
        allowed.add("int32")
    if list(result.shape) != shape or _type_name(result) not in allowed:
        found = f"{_type_name(result)} {list(result.shape)}"
        raise WrongResultError(f"{name} is {found}, not {dtype} {shape}")


class HeldResults:
    """Keeps what a call returned, as its caller would, to see that the next leaves it alone."""

    def __init__(self) -> None:
        self._results: Mapping[str, Any] = {}
        self._types: Mapping[str, Any] = {}

    def hold(self, results: Mapping[str, Any], views: Mapping[str, Any]) -> None:
        self._results = results
        self._types = {name: _native.type_of(view) for name, view in views.items()}

    def type_of(self, name: str) -> str:
        return _type_name(self._results[name]) if name in self._results else ""

    @contextmanager
    def watching(self, views: Mapping[str, Any]) -> Iterator[None]:
        # A result may be a view of an input, whose buffer lasts only while its shape does.
        if self._types != {name: _native.type_of(view) for name, view in views.items()}:
            self._results = {}
        before = {name: _bits_of(result) for name, result in self._results.items()}
        yield
        for name, result in self._results.items():
            if _bits_of(result) != before[name]:
                raise WrongResultError(f"it overwrote the {name} that its last call returned")


def _bits_of(array: Any) -> bytes:
    return _native.read(on_host(array)).tobytes()


def call(
    framework: Framework,
    held: HeldResults,
    function: Callable[[dict[str, Any]], Any],
    views: Mapping[str, Any],
    options: Mapping[str, Any],
    operation: Mapping[str, Any],
    timing: bool,
) -> Callable[[], None]:
    """Returns the step that copies the results to the views, so that a clock can stop before it."""
    output_names = operation["outputs"]
    inputs = {name: framework.take(x) for name, x in views.items() if name not in output_names}
    outputs = {name: views[name] for name in output_names if name in views}
    if timing:
        returned = function(inputs | dict(options))
        framework.wait_for(returned)
    else:
        with held.watching(views):
            framework.poison_allocator(outputs)
            returned = function(inputs | dict(options))
    return partial(_store, framework, held, returned, inputs, views, operation)


def _store(
    framework: Framework,
    held: HeldResults,
    returned: Any,
    inputs: Mapping[str, Any],
    views: Mapping[str, Any],
    operation: Mapping[str, Any],
) -> None:
    """The function updates an in-out tensor in place, or returns it after the outputs."""
    output_names, in_outs = operation["outputs"], operation["in_outs"]
    outputs = {name: views[name] for name in output_names if name in views}
    # A tuple may leave out the tensors that this call does not have.
    if not isinstance(returned, tuple | list) or len(returned) not in _lengths(
        output_names, in_outs
    ):
        output_names, in_outs = list(outputs), [name for name in in_outs if name in inputs]
    results = dict(by_name(returned, output_names, in_outs))
    for name in inputs.keys() & set(in_outs):
        if name in results or framework.copies:
            outputs[name] = views[name]
            results.setdefault(name, inputs[name])
    for name, view in outputs.items():
        _require_type(name, results.get(name), view, operation["other_types"].get(name, ()))
        (framework.store_back if name in in_outs else framework.store)(view, results[name])
    held.hold({name: results[name] for name in output_names if name in views}, views)
