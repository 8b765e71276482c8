"""Finds how an adapter calls a kernel, and where it takes each result from."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from assay import _native
from assay._frameworks import Framework, Torch
from assay._signature import Function


class NoScriptError(Exception):
    """The call holds something that a script cannot spell."""


class _CalledError(BaseException):
    """It passes through an adapter's handlers."""


@dataclass(frozen=True)
class Subject:
    function: Function
    name: str
    address: str
    arrays: str
    operation: Mapping[str, Any]
    """As `_native.resolve` gives it."""
    adapt: Callable[[Function], Callable[[dict[str, Any]], Any]]
    """From a kernel to a function of the operation's tensors and options."""


@dataclass
class Call:
    arguments: list[str] = field(default_factory=list)
    """As source. Each tensor is a variable, which is an entry of the script's `given`."""
    tensors: dict[str, Any] = field(default_factory=dict)
    """By variable, and then what the results should be."""
    variables: dict[str, str] = field(default_factory=dict)
    """From each variable to the operation's input that it holds, or to ""."""
    layouts: dict[str, tuple[list[int], int]] = field(default_factory=dict)
    """The strides and the offset of those that are not contiguous."""
    returned: list[str] = field(default_factory=list)
    """The names of what the kernel returns, in order."""
    in_place: dict[str, str] = field(default_factory=dict)
    """From a result to the variable that it is left in."""
    gradients: dict[str, str] = field(default_factory=dict)
    """From a result to the variable whose gradient it is."""
    converted: list[str] = field(default_factory=list)
    """The results whose type the adapter changes."""


class _StandIn:
    """To an adapter it has the kernel's signature, and is from the kernel's library."""

    def __init__(self, kernel: Function, action: Function) -> None:
        self.__wrapped__, self._action = kernel, action

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self._action(*arguments, **keywords)


def _same(a: Any, b: Any) -> bool:
    x, y = (_native.read(t.detach().cpu() if hasattr(t, "detach") else t).ravel() for t in (a, b))
    return np.array_equal(x, y, equal_nan=True)


def _laid_out(x: Any, strides: list[int], offset: int) -> Any:
    size = offset + 1 + sum(max(n - 1, 0) * step for n, step in zip(x.shape, strides, strict=True))
    return x.new_empty(size).as_strided(x.shape, strides, offset).copy_(x)


class _Recorder:
    def __init__(self, inputs: Mapping[str, Any], layouts: Mapping[str, Any]) -> None:
        self.call = Call()
        self.passed: dict[str, Any] = {}
        self._inputs, self._layouts = inputs, layouts

    def spell(self, value: Any, keyword: str = "") -> str:
        if hasattr(value, "__dlpack__"):
            return f"given[{self._variable_for(value, keyword)!r}]"
        if type(value) in (list, tuple):
            items = "".join(f"{self.spell(item)}, " for item in value)
            return f"[{items}]" if type(value) is list else f"({items})"
        if type(value) is dict:
            return f"{{{', '.join(f'{self.spell(k)}: {self.spell(x)}' for k, x in value.items())}}}"
        if isinstance(value, float) and not np.isfinite(value):
            return f"float('{value}')"
        if value is None or type(value) in (bool, int, float, str):
            return repr(value)
        if type(value).__name__ == "dtype" and type(value).__module__ == "torch":
            return str(value)
        raise NoScriptError

    def _variable_for(self, array: Any, keyword: str) -> str:
        if known := [name for name, x in self.passed.items() if x is array]:
            return known[0]
        # Several inputs may hold the same values, so one that shares its memory comes first.
        sources = [name for name, x in self._inputs.items() if _start_of(x) == _start_of(array)]
        sources += [name for name, x in self._inputs.items() if _same(x, array)]
        source = next((name for name in sources if name not in self.call.variables.values()), "")
        name = source or keyword or "tensor"
        while name in self.passed:
            name += "_"
        call, self.passed[name] = self.call, array
        call.variables[name] = source
        if isinstance(array, np.ndarray):
            call.tensors[name] = array
            if source in self._layouts:
                call.layouts[name] = self._layouts[source]
            return name
        call.tensors[name] = array.detach().cpu().clone()
        if (not array.is_contiguous() or array.storage_offset()) and 0 not in array.stride():
            call.layouts[name] = list(array.stride()), array.storage_offset()
        if array.requires_grad:
            call.gradients[f"d_{source}"] = name
        return name


def _start_of(array: Any) -> int:
    return int(array.ctypes.data if isinstance(array, np.ndarray) else array.data_ptr())


def _trace_results(
    run: Callable[[Function], Any], call: Call, case: Mapping[str, Any], recorder: _Recorder
) -> None:
    """A preset's adapter may move results, so this hands it marked ones and sees where they go."""
    import torch

    shapes = {name: case["results"][name]["shape"] for name in call.returned}
    marks = [torch.full([1, *x], 1e3 + i).double() for i, x in enumerate(shapes.values())]
    passed: list[Any] = []

    def marking(*arguments: Any, **keywords: Any) -> Any:
        passed.extend(x for x in (*arguments, *keywords.values()) if torch.is_tensor(x))
        return marks[0] if len(marks) == 1 else tuple(marks)

    results = run(marking)
    variables = dict(zip(map(_start_of, passed), recorder.passed, strict=True))
    results = results if isinstance(results, tuple) else (results,)
    for name, result, mark in zip(shapes, results, marks, strict=False):
        if _start_of(result) in variables:
            call.in_place[name] = variables[_start_of(result)]
        elif not _same(result, mark):
            raise NoScriptError
        elif result.dtype != mark.dtype:
            call.converted.append(name)
    call.returned = [name for name in call.returned if name not in call.in_place]


def record(subject: Subject, views: Mapping[str, Any], case: Mapping[str, Any]) -> Call:
    """Raises NoScriptError."""
    has_torch = subject.arrays == "torch"
    # A library may export a function as a module, but any other module would have to be built.
    is_module = hasattr(subject.function, "state_dict") and not subject.operation["like"]
    if subject.arrays == "cupy" or is_module:
        raise NoScriptError
    take = (Torch() if has_torch else Framework()).take
    layouts = {} if subject.arrays == "jax" else case["layouts"]
    inputs = {name: take(views[f"input.{name}"]) for name in case["inputs"]}
    inputs = {name: x.clone() if has_torch else x.copy() for name, x in inputs.items()}
    if has_torch:
        inputs |= {name: _laid_out(inputs[name], *layout) for name, layout in layouts.items()}
    recorder = _Recorder(inputs, layouts)
    call = recorder.call

    def recording(*arguments: Any, **keywords: Any) -> Any:
        call.arguments += [recorder.spell(x) for x in arguments]
        call.arguments += [f"{key}={recorder.spell(x, key)}" for key, x in keywords.items()]
        raise _CalledError

    def run(action: Function) -> Any:
        try:
            return subject.adapt(_StandIn(subject.function, action))(inputs | case["options"])
        except Exception as error:
            raise NoScriptError from error

    with suppress(_CalledError):
        run(recording)
    if not call.variables:
        raise NoScriptError

    in_outs = [name for name in subject.operation["in_outs"] if name in inputs]
    upstream = [name for name in inputs if name.startswith("d_") and call.gradients]
    call.gradients = {name: x for name, x in call.gradients.items() if name in case["results"]}
    call.returned = [name for name in case["results"] if name not in call.gradients]
    call.in_place = {of: name for name, of in call.variables.items() if of in in_outs}
    if upstream and not call.returned:
        call.returned = [name.removeprefix("d_") for name in upstream]
    elif subject.operation["like"]:
        _trace_results(run, call, case, recorder)
    call.tensors |= {f"upstream.{name[2:]}": inputs[name].detach().clone() for name in upstream}
    if {*case["results"]} - {*call.returned, *call.in_place, *call.gradients}:
        raise NoScriptError
    call.tensors |= {name: x for name, x in views.items() if not name.startswith("input.")}
    return call
