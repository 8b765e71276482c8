"""What the user gives: a kernel, a reference and an example, as objects or by their addresses."""

import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from assay._addresses import finder
from assay._call import WrongResultError, explain
from assay._native import InputError
from assay._torch_reference.aten import UnsupportedError
from assay._torch_reference.example import Example, Function
from assay._torch_reference.modes import seeded


@contextmanager
def blaming(what: str) -> Iterator[None]:
    """Turns an exception in the user's code, other than the kernel, into bad input."""
    try:
        yield
    except InputError:
        raise
    except (UnsupportedError, WrongResultError) as error:
        raise InputError(f"{what} cannot be used: {error}") from error
    except Exception as error:
        raise InputError(f"{what} raised {explain(error, always_in_full=True)}") from error


@dataclass(frozen=True)
class Problem:
    forms: list[Function]
    """The reference comes first."""
    example: Example
    kernel_of: Callable[[Any], Function]
    """Finds a kernel by its address, and builds one that is a class as the reference was built."""


def _is_module_class(thing: Any) -> bool:
    return inspect.isclass(thing) and issubclass(thing, torch.nn.Module)


def problem_of(stated: Mapping[str, Any]) -> Problem:
    """`stated` has "reference", and may have "example", "forms" and "device"."""
    find = finder()

    def found(thing: Any) -> Any:
        return find(os.fspath(thing)) if isinstance(thing, str | os.PathLike) else thing

    others = stated.get("forms", ())
    others = others if isinstance(others, list | tuple) else [others]
    forms = [found(form) for form in (stated["reference"], *others)]
    for form in forms:
        if not callable(form):
            raise InputError(f"a reference must be a function, and not a {type(form).__name__}")
    # In KernelBench's form, the reference is a class, and its file says how to build and call it.
    beside = inspect.unwrap(forms[0].forward).__globals__ if _is_module_class(forms[0]) else {}
    device = stated.get("device") or ("cuda" if torch.cuda.is_available() else "cpu")
    given, is_placed = found(stated.get("example")), "example" in stated
    if given is None and (given := beside.get("get_inputs")) is None:
        raise InputError(
            "a reference needs an example: its arguments as a tuple or a dict, or a function that "
            "returns them"
        )
    if callable(given):
        with blaming("the example"), seeded(0), torch.inference_mode(False), torch.enable_grad():
            given = given()
    if not is_placed:
        with blaming("the example"):
            given = tree_map_only(torch.Tensor, lambda x: x.to(device), given)

    @cache
    def built(form: Any) -> Any:
        with blaming(f"building {form.__name__}"), seeded(0):
            return form(*beside.get("get_init_inputs", tuple)()).to(_device_of(given))

    def ready(thing: Any) -> Any:
        if not callable(function := found(thing)):
            raise InputError(f"{thing} is a {type(function).__name__}, not a function")
        return built(function) if _is_module_class(function) else function

    forms = [ready(form) for form in forms]
    example = Example(given, forms[0])
    if stated.get("device", example.device.type) != example.device.type:
        raise InputError(
            f"the example is on {example.device.type}, so the device cannot be {device}"
        )
    return Problem(forms, example, ready)


def _device_of(given: Any) -> torch.device:
    devices: list[torch.device] = []
    tree_map_only(torch.Tensor, lambda x: devices.append(x.device), given)
    return next((x for x in devices if x.type != "cpu"), torch.device("cpu"))
