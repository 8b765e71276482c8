"""One run of a reference, watched for what it does with its inputs and for how much work it is."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from assay._torch_reference import aten
from assay._torch_reference.aten import Call, is_real, names_in, operator_of, tensors_in
from assay._torch_reference.example import Caller, Example, Tensors
from assay._torch_reference.modes import DispatchMode, unfused
from assay._torch_reference.signature import Signature

_STEPS_OF_A_COMPOUND = 12
_COPIES = names_in("_to_copy clone cat stack constant_pad_nd repeat masked_fill")
# A temperature, a shift or a soft cap leaves a logit one.
_KEEP_LOGITS = _COPIES | names_in("mul div add sub tanh")
_READ_VALUES = names_in("""
    _local_scalar_dense nonzero masked_select index bincount repeat_interleave _unique2 unique_dim
    unique_consecutive
""")
_MAKE_INDICES = names_in("argmax argmin max min topk sort kthvalue median nonzero")


@dataclass(frozen=True)
class Work:
    """Of one call."""

    elements: int
    multiplications: int
    lengths: tuple[int, ...]
    """Those of its largest tensor."""


@dataclass(frozen=True)
class _Origin:
    inputs: frozenset[str] = frozenset()
    copy_of: str | None = None
    is_index: bool = False
    scaled_from: str | None = None


class Usage(DispatchMode):
    """Raises what the reference raises."""

    def __init__(
        self,
        reference: Caller,
        example: Example,
        signature: Signature,
        given: Tensors,
        with_backward: bool = True,
    ) -> None:
        """The backward pass adds only to `work`."""
        super().__init__()
        self.work: list[Work] = []
        self.indexed: dict[str, set[int]] = defaultdict(set)
        """For an input of indices, the lengths that it indexes."""
        self.scattered: set[str] = set()
        """Inputs that say where to write, so that a repeat in them would be a race."""
        self.logits: set[str] = set()
        self._maximised: set[str] = set()
        self.multiplied: set[str] = set()
        """Inputs that reach a matrix product."""
        self.constants: dict[str, set[float]] = defaultdict(set)
        """Python numbers in the forward pass, by what they are for."""
        self.reach: dict[int, int] = defaultdict(int)
        """For each length, how far into it Python's integers index or slice."""
        self.has_dynamic_shapes = False
        self._origins: WeakKeyDictionary[Any, _Origin] = WeakKeyDictionary()
        self._is_forward = True
        tensors = {name: example.placed(name, x.clone()) for name, x in given.items()}
        for name, tensor in tensors.items():
            self._origins[tensor.untyped_storage()] = _Origin(
                frozenset([name]), copy_of=name, scaled_from=name
            )
        with unfused(), self:
            outputs = signature.forward(reference, tensors)
            self._is_forward = False
            if with_backward:
                ones = {name: torch.ones_like(outputs[name]) for name in signature.upstream}
                signature.backward(outputs, tensors, ones)
        self.outputs = {name: x.detach() for name, x in outputs.items()}
        self.indices = {name for name, x in outputs.items() if self._origin(x).is_index}
        """Outputs that hold positions, and not quantities."""

    def _origin(self, tensor: Tensor) -> _Origin:
        return self._origins.get(tensor.untyped_storage(), _Origin())

    def dispatch(self, op: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        call = Call(op, operator_of(op), args, kwargs)
        aten.require_sound(call)
        result = self._quickly(call)
        results = tensors_in(args[0] if call.operator.in_place else result)
        if self._is_forward:
            self._note_constants(call)
            self.has_dynamic_shapes |= call.operator.name in _READ_VALUES
        if call.operator.is_view or not results:
            self.work.append(Work(0, 0, ()))
            return result
        largest = max([*results, *call.tensors()], key=Tensor.numel)
        products = 2 if call.operator.name == "convolution_backward" else 1
        each = aten.multiplications(call, results[0]) if call.operator.name in aten.PRODUCTS else 0
        work = Work(largest.numel(), products * each, largest.shape)
        is_compound = call.operator.name.removesuffix("_backward") in aten.NORMS | aten.SOFTMAXES
        self.work += [work] * (_STEPS_OF_A_COMPOUND if is_compound else 1)
        if self._is_forward:
            self._note_use(call, results)
        return result

    @staticmethod
    def _quickly(call: Call) -> Any:
        """A CPU is very slow at 16-bit products."""
        is_plain = call.op._overloadname == "default" and not call.operator.in_place
        types = {x.dtype for x in call.tensors()}
        if call.operator.name not in aten.PRODUCTS or not is_plain or len(types) > 1:
            return call.run()
        if (dtype := types.pop()) not in (torch.bfloat16, torch.float16):
            return call.run()
        result = call.run({i: x.float() for i, x in enumerate(call.args) if is_real(x)})
        if isinstance(result, Tensor):
            return result.to(dtype)
        return tuple(x if x is None else x.to(dtype) for x in result)

    def _note_constants(self, call: Call) -> None:
        name = call.operator.name
        if name in ("mul", "div") and isinstance(call.args[1], int | float):
            self.constants["factor"].add(call.args[1])
        elif name == "select":
            self._note_reach(call, call["index"] + 1)
        elif name == "slice":
            self.constants["bound"] |= {abs(x) for x in (call["start"], call["end"]) if x}
            self._note_reach(call, call["end"] or 0)
        elif name == "convolution":
            self.constants["padding"] |= set(call["padding"])
            self.constants["window"] |= set(call["weight"].shape[2:])
        elif name == "unfold":
            self.constants["window"].add(call["size"])
        elif name == "constant_pad_nd":
            self.constants["padding"] |= set(call["pad"])

    def _note_reach(self, call: Call, end: int) -> None:
        length = call.args[0].shape[call["dim"]]
        self.reach[length] = max(self.reach[length], end)

    def _note_use(self, call: Call, results: list[Tensor]) -> None:
        name, origins = call.operator.name, [self._origin(x) for x in call.tensors()]
        inputs = frozenset().union(*(origin.inputs for origin in origins))
        for index, length in aten.indices_of(call):
            if source := self._origin(index).copy_of:
                self.indexed[source].add(length)
            if source and name in aten.OVERWRITES and not call["accumulate"]:
                is_along_rows = name == "scatter" and index.shape[call["dim"]] == 1
                self.scattered |= set() if is_along_rows else {source}
        scaled_from = self._note_logits(call)
        if name in aten.PRODUCTS or aten.is_outer_product(call):
            self.multiplied |= inputs
        copy_of = origins[0].copy_of if name in _COPIES and origins else None
        is_index = name in _MAKE_INDICES or any(origin.is_index for origin in origins)
        for result in results:
            before = self._origin(result).inputs
            self._origins[result.untyped_storage()] = _Origin(
                inputs | before, copy_of, is_index and not is_real(result), scaled_from
            )

    def _note_logits(self, call: Call) -> str | None:
        """Returns the input that the call's result is a scaled copy of."""
        name = call.operator.name
        origins = [self._origin(x) for x in call.tensors() if x.numel() > 1]
        source = next((x.scaled_from for x in origins if x.scaled_from), None)
        if source is None or (name not in _COPIES and any(x.inputs - {source} for x in origins)):
            return None
        if name in ("amax", "max"):
            self._maximised.add(source)
        # A softmax that is written out subtracts the maximum.
        if name in aten.SOFTMAXES or (name == "exp" and source in self._maximised):
            self.logits.add(source)
        return source if name in _KEEP_LOGITS else None
