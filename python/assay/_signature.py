"""Sees through the wrappers that libraries put around their functions."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from inspect import Parameter
from typing import Any

Function = Callable[..., Any]
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def _enclosed(function: Any) -> Function | None:
    """What a `def wrapper(*args, **kwargs)` passes its arguments to."""
    code = function.__code__
    is_wrapper = code.co_flags & inspect.CO_VARARGS and code.co_flags & inspect.CO_VARKEYWORDS
    if not is_wrapper or code.co_argcount > inspect.ismethod(function):
        return None
    found = list(filter(callable, inspect.getclosurevars(function).nonlocals.values()))
    return found[0] if len(found) == 1 else None


def layers_of(function: Any) -> Iterator[Any]:
    """The function, and then each that the one before wraps."""
    seen = []
    while function is not None and function not in seen:
        seen.append(function)
        yield function
        if inspect.isclass(function):
            return
        if isinstance(function, partial):
            function = function.func
        elif hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        elif hasattr(function, "__code__"):
            function = _enclosed(function)
        else:  # The `kernels` package turns a function into a torch.nn.Module.
            function = getattr(function, "forward", None)


def parameters_of(function: Function) -> Mapping[str, Parameter]:
    """Those of the outermost layer that names any. Raises as `inspect.signature` does."""
    for layer in layers_of(function):
        parameters = inspect.signature(layer).parameters
        if any(each.kind not in VARIADIC for each in parameters.values()):
            return parameters
    return inspect.signature(function).parameters


def library_of(function: Function) -> str:
    """The one package whose code this is, or "". `functools.wraps` does not mislead it."""
    modules = (getattr(x, "__globals__", {}).get("__name__", "") for x in layers_of(function))
    packages = {name.partition(".")[0] for name in modules} - {"", "torch", "kernels"}
    return packages.pop() if len(packages) == 1 else ""
