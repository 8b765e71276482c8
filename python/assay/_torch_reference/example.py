"""The arguments of the user's one call, as named tensors that other tensors can stand in for."""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten_with_path, tree_unflatten

from assay._native import InputError
from assay._signature import VARIADIC, parameters_of
from assay._torch_reference.modules import module_caller, state_of

Function = Callable[..., Any]
Tensors = Mapping[str, Tensor]
Caller = Callable[[Tensors], Any]

_RESERVED = ("dtype", "layout", "layout_of", "timing", "dense", "candidate")
TYPE_NAMES = {
    torch.float32: "fp32",
    torch.float16: "fp16",
    torch.bfloat16: "bf16",
    torch.int64: "int64",
    torch.int32: "int32",
    torch.int16: "int16",
    torch.int8: "int8",
    torch.uint8: "uint8",
    torch.bool: "bool",
}


def carried(tensor: Tensor) -> Tensor:
    """The same values in a type that the engine has. A complex number becomes a last axis of 2."""
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    if tensor.dtype in TYPE_NAMES:
        return tensor
    return tensor.to(torch.float32 if tensor.is_floating_point() else torch.int64)


def unused_name(wanted: str, taken: Iterable[str]) -> str:
    name, names = re.sub(r"\W+", "_", wanted, flags=re.ASCII).strip("_"), set(taken)
    name = name if name[:1].isalpha() else f"x{name}"
    while name in names or name in _RESERVED:
        name += "_"
    return name


def leaves_of(returned: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """What a function returned, by the way to it: "", "_0", "_state_1". None is left out."""
    if is_dataclass(returned) and not isinstance(returned, Mapping):
        returned = {part.name: getattr(returned, part.name) for part in fields(returned)}
    if isinstance(returned, Mapping):
        for key in sorted(returned, key=str):
            yield from leaves_of(returned[key], f"{path}_{key}")
    elif isinstance(returned, list | tuple):
        for position, item in enumerate(returned):
            yield from leaves_of(item, f"{path}_{position}")
    elif returned is not None:
        yield path, returned


def _positional_names(reference: Function, count: int) -> list[str]:
    try:
        function = reference.forward if isinstance(reference, torch.nn.Module) else reference
        parameters = list(parameters_of(function).values())
    except (TypeError, ValueError):  # A built-in function has no signature.
        parameters = []
    kinds = (*VARIADIC, inspect.Parameter.KEYWORD_ONLY)
    names = [each.name for each in parameters if each.kind not in kinds]
    return (names + [f"arg{chr(ord('a') + i % 26)}" for i in range(len(names), count)])[:count]


def _memory_order(tensor: Tensor) -> list[int] | None:
    """The axes from outermost to innermost, for a tensor that is transposed or channels-last."""
    strides = [step for step, n in zip(tensor.stride(), tensor.shape, strict=True) if n > 1]
    if 0 in strides or strides == sorted(strides, reverse=True):
        return None
    return sorted(range(tensor.dim()), key=lambda axis: -tensor.stride(axis))


class Example:
    def __init__(self, given: Any, reference: Function) -> None:
        if isinstance(given, Tensor):
            given = (given,)
        if not isinstance(given, Mapping | tuple | list):
            raise InputError(
                f"the example is a {type(given).__name__}: it must be a tuple or a dict of the "
                "arguments, or a function that returns one"
            )
        self._by_keyword = isinstance(given, Mapping)
        self._reference = reference
        self.tensors: dict[str, Tensor] = {}
        self.differentiated: list[str] = []
        self.integers: dict[str, int] = {}
        self.derived: dict[str, Callable[[Tensors], int]] = {}
        """The integers that state a size, and so must change with the tensors."""
        self.types: dict[str, torch.dtype] = {}
        self._orders: dict[str, list[int] | None] = {}
        self._names: list[str | None] = []
        self._flatten(dict(given) if isinstance(given, Mapping) else tuple(given))
        if not self.tensors:
            raise InputError("the example has no PyTorch tensor")
        self.state: dict[str, str] = {}
        """From the name of a parameter or buffer here, to its name in the reference's module."""
        with_gradients = bool(self.differentiated)
        for key, tensor in state_of(reference).items():
            self.state[name := unused_name(key, self.tensors)] = key
            self._add(name, tensor if with_gradients else tensor.detach())
        devices = [x.device for x in self.tensors.values()]
        self.device: torch.device = next((x for x in devices if x.type != "cpu"), devices[0])
        if self.device.type not in ("cpu", "cuda"):
            raise InputError(f"the example is on {self.device}: assay runs on cpu and cuda")

    def _flatten(self, given: dict[str, Any] | tuple[Any, ...]) -> None:
        tops = _positional_names(self._reference, len(given))
        found, self._structure = tree_flatten_with_path(given)
        self.plain: list[Any] = [leaf for _, leaf in found]
        seen: dict[int, str] = {}
        for (top, *rest), leaf in found:
            first = top.key if self._by_keyword else tops[top.idx]
            wanted = "_".join([str(first), *(str(key).strip("[].'") for key in rest)])
            name = unused_name(wanted, [*self.tensors, *self.integers])
            if isinstance(leaf, Tensor):
                if seen.setdefault(id(leaf), name) == name:
                    self._add(name, leaf)
                self._names.append(seen[id(leaf)])
            elif type(leaf) is int:
                self.integers[name] = leaf
                self._names.append(name)
            elif hasattr(leaf, "__dlpack__"):
                raise InputError(f"the example's {name} is no PyTorch tensor")
            else:
                self._names.append(None)
        self.plain = [None if isinstance(leaf, Tensor) else leaf for leaf in self.plain]

    def _add(self, name: str, tensor: Tensor) -> None:
        if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
            raise InputError(f"the example's {name} is sparse, nested or quantised")
        with torch.inference_mode(False):
            values = carried(tensor.detach()).clone(memory_format=torch.contiguous_format)
        self.tensors[name], self.types[name] = values, tensor.dtype
        self._orders[name] = _memory_order(carried(tensor.detach()))
        if tensor.requires_grad:
            self.differentiated.append(name)

    def placed(self, name: str, tensor: Tensor) -> Tensor:
        """On the example's device, and if it has no layout of its own, in the example's."""
        tensor, order = tensor.to(self.tensors[name].device), self._orders[name]
        if order is None or not tensor.is_contiguous():
            return tensor
        laid = torch.empty_permuted(tensor.shape, order, dtype=tensor.dtype, device=tensor.device)
        return laid.copy_(tensor)

    def _typed(self, name: str, tensor: Tensor) -> Tensor:
        if self.types[name].is_complex:
            return torch.complex(*tensor.unbind(-1)).to(self.types[name])
        return tensor.to(self.types[name])

    def caller(self, function: Function, role: str) -> Caller:
        """Calls it as the example does, on other tensors. `role` is for errors."""
        call = module_caller(function, self._reference, role)

        def caller(tensors: Tensors) -> Any:
            typed = {name: self._typed(name, tensors[name]) for name in self.tensors}
            values = {name: find(tensors) for name, find in self.derived.items()}
            values = self.integers | values | typed
            pairs = zip(self._names, self.plain, strict=True)
            given = tree_unflatten([values[x] if x else leaf for x, leaf in pairs], self._structure)
            state = {key: typed[name] for name, key in self.state.items()}
            copies = {name: x._version for name, x in typed.items() if x is not tensors[name]}
            returned = call(state, (), given) if self._by_keyword else call(state, given, {})
            for name, version in copies.items():
                if typed[name]._version != version:
                    tensors[name].copy_(carried(typed[name]))
            return returned

        return caller
