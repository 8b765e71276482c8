"""Calls a Python function on the engine's buffers."""

import traceback
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from assay import _native
from assay._frameworks import Framework


class WrongResultError(Exception):
    """The function returned something other than the operation's outputs."""


def explain(error: Exception, *, always_in_full: bool = False) -> str:
    if isinstance(error, NotImplementedError | WrongResultError) and not always_in_full:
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


def _describe(value: Any) -> str:
    if not hasattr(value, "shape"):
        return type(value).__name__
    return f"{str(value.dtype).removeprefix('torch.')} {list(value.shape)}"


def call(
    framework: Framework,
    function: Callable[[dict[str, Any]], Any],
    views: Mapping[str, Any],
    options: Mapping[str, Any],
    output_names: Sequence[str],
    in_outs: Sequence[str],
    timing: bool,
) -> None:
    """The function updates an in-out tensor in place, or returns it after the outputs."""
    inputs = {name: framework.take(x) for name, x in views.items() if name not in output_names}
    outputs = {name: views[name] for name in output_names if name in views}
    if timing:
        framework.wait_for(function(inputs | dict(options)))
        return
    framework.poison_allocator(outputs)
    returned = function(inputs | dict(options))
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
        result = results.get(name)
        dtype, shape = _native.type_of(view)
        # A narrower type than the operation's is judged by its values, like any rounding.
        if getattr(result, "shape", None) != tuple(shape):
            raise WrongResultError(f"{name} is {_describe(result)}, not {dtype} {shape}")
        (framework.store_back if name in in_outs else framework.store)(view, result)
