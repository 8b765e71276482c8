"""Gives a kernel that is an nn.Module the parameters of a reference that is one."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from assay._native import InputError

_Call = Callable[[dict[str, Tensor], tuple[Any, ...], dict[str, Any]], Any]


def state_of(function: Any) -> dict[str, Tensor]:
    """The parameters, and the buffers that a checkpoint would hold. Others are constants."""
    if not isinstance(function, Module):
        return {}
    saved = function.state_dict()
    buffers = {k: x for k, x in function.named_buffers() if k in saved and x.is_floating_point()}
    return dict(function.named_parameters()) | buffers


def _partners(module: Module, reference: Module, role: str) -> dict[str, str]:
    """For each name in the reference, that in the module: the same, or else the likeliest."""
    wanted, free = state_of(reference), dict(module.named_parameters())
    free |= dict(module.named_buffers())
    found: dict[str, str] = {}
    tests: list[Callable[[str, str], bool]] = [
        lambda a, b: a == b,
        lambda a, b: a.replace(".", "_") == b.replace(".", "_"),
        lambda a, b: a.rpartition(".")[2] == b.rpartition(".")[2],
        lambda a, b: (
            isinstance(wanted[a], torch.nn.Parameter) == isinstance(free[b], torch.nn.Parameter)
        ),
    ]
    for test in tests:
        for key in [key for key in wanted if key not in found]:
            fits = (x for x in free if free[x].shape == wanted[key].shape and test(key, x))
            if (name := next(fits, None)) is not None:
                found[key] = name
                del free[name]
    for key, _ in reference.named_parameters():
        if key not in found:
            raise InputError(
                f"{role} has no parameter to match the reference's {key}, of shape "
                f"{list(wanted[key].shape)}"
            )
    return found


def module_caller(function: Callable[..., Any], reference: Any, role: str) -> _Call:
    """The call takes the state by the reference's names. The module itself is never changed."""
    has_state = bool(state_of(reference))
    if not isinstance(function, Module):
        if has_state:
            raise InputError(
                f"the reference is an nn.Module with parameters, so {role} must be one too. Or "
                "make both functions, and put the parameters in the example"
            )
        return lambda _state, args, kwargs: function(*args, **kwargs)
    if not isinstance(reference, Module):
        reference = Module()
    partners = _partners(function, reference, role)
    own = dict(function.named_parameters()) | dict(function.named_buffers())

    def call(state: dict[str, Tensor], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        given = {name: state[key].to(own[name].dtype) for key, name in partners.items()}
        others = {name: x.clone() for name, x in function.named_buffers() if name not in given}
        return torch.func.functional_call(function, given | others, args, kwargs)

    return call
