"""Runs a reference as it is written, and each of its ATen calls again in another arithmetic.

The reference sees tensors of its own types, so its casts and its choices by type are what they
always are. Whatever leaves floating point comes from the other arithmetic: indices, masks, and the
numbers that Python branches on. So the truth and each model take their own branches.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from assay._torch_reference import aten
from assay._torch_reference.arithmetic import Arithmetic, Step
from assay._torch_reference.aten import (
    Call,
    Operator,
    UnsupportedError,
    is_real,
    operator_of,
    tensors_in,
)
from assay._torch_reference.modes import DispatchMode, unfused
from assay._torch_reference.shadows import (
    BLANK,
    EXPONENT,
    INHERITED,
    INPUT,
    PRODUCT,
    SCALED,
    STATISTIC,
    TERMS,
    Shadow,
    Shadows,
)
from assay._torch_reference.tape import Tape

_VIEW_AS_TYPE = torch.ops.aten.view.dtype
# What these allocate may reach the reference's own code.
_SHOW_ALLOCATIONS = aten.UNINITIALISED | {"new", "grad", "backward"}
_LEAVES_PYTORCH = {
    getattr(Tensor, name): name for name in ("numpy", "__array__", "__dlpack__", "data_ptr")
}


class _Borders(TorchFunctionMode):  # type: ignore[misc]
    """Watches the ways out of PyTorch that are no ATen calls."""

    def __init__(self, interpreter: "Interpreter") -> None:
        super().__init__()
        self._interpreter = interpreter

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.tolist and is_real(args[0]):
            self._interpreter.tape.abandon()
            return self._interpreter.value_of(args[0]).tolist()
        if func in _LEAVES_PYTORCH and is_real(args[0]) and self._interpreter.follows(args[0]):
            raise UnsupportedError(
                f"it calls Tensor.{_LEAVES_PYTORCH[func]}, after which assay cannot see its "
                "arithmetic: write it in PyTorch alone"
            )
        name = getattr(func, "__name__", "")
        self._interpreter.is_in_pytorch = name not in _SHOW_ALLOCATIONS
        try:
            return func(*args, **(kwargs or {}))
        finally:
            self._interpreter.is_in_pytorch = False


class Interpreter(DispatchMode):
    def __init__(self, arithmetic: Arithmetic, tape: Tape) -> None:
        super().__init__()
        self._arithmetic, self.tape = arithmetic, tape
        self._shadows = Shadows(arithmetic.wide, tape.load)
        self.is_in_pytorch = False
        """Whether this is inside a function of PyTorch's, which may fill what it allocates."""

    @contextmanager
    def running(self) -> Iterator[None]:
        with unfused(), _Borders(self), self:
            yield

    def add_input(self, tensor: Tensor, traits: int) -> None:
        self._shadows.of(tensor.detach()).traits = traits | INPUT

    def follows(self, tensor: Tensor) -> bool:
        shadow = self._shadows.find(tensor)
        return shadow is not None and bool(shadow.traits & (INHERITED | BLANK))

    def value_of(self, tensor: Tensor) -> Tensor:
        """A copy of what this arithmetic has in the tensor's place."""
        with torch.utils._python_dispatch._disable_current_modes():
            sources: list[Shadow] = []
            twin = self._twin(tensor.detach(), sources)
            self.tape.read(twin, sources)
            return twin.clone()

    def start_backward(self, largest_output: int) -> None:
        saved = self._shadows.alive()
        self.tape.start_backward(saved, largest_output)
        self._arithmetic.start_backward(saved, largest_output)

    def _twin(self, value: Any, sources: list[Shadow]) -> Any:
        if isinstance(value, Tensor):
            if not is_real(value):
                return value
            shadow = self._shadows.of(value)
            if shadow.traits & BLANK and value.any():
                raise UnsupportedError(
                    "it fills a tensor outside PyTorch, as an extension does, where assay cannot "
                    "see its arithmetic"
                )
            if value.is_complex() or value.is_neg():  # Its twin is more than a plain view.
                self.tape.abandon()
            sources.append(shadow)
            return self._shadows.view(value, shadow)
        if isinstance(value, list | tuple):
            return [self._twin(item, sources) for item in value]
        if isinstance(value, torch.dtype) and (value.is_floating_point or value.is_complex):
            wide = self._arithmetic.wide
            return wide.to_complex() if value.is_complex else wide
        return value

    def dispatch(self, op: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        operator = operator_of(op)
        if operator.is_view:
            if op is _VIEW_AS_TYPE and args[1] != args[0].dtype and is_real(args[0]):
                self._hand_over_bits(args[0])
            return op(*args, **kwargs)
        written = Call(op, operator, args, kwargs)
        aten.require_sound(written)
        if operator.name in aten.UNINITIALISED:
            result = written.run().zero_()
            if is_real(result) and not self.is_in_pytorch:
                self._shadows.of(result).traits = BLANK
            return result
        if operator.name == "sort" and not is_real(args[0]) and not operator.outs:
            self.tape.abandon()
            return self._arithmetic.sorted_integers(written)
        sources: list[Shadow] = []
        twin = Call(op, operator, self._twin(args, sources), {})
        # This comes first, since an `out` tensor gets its size from the call.
        result = None if self._is_left_to_twin(written) else written.run()
        twin.kwargs = {name: self._twin(x, sources) for name, x in kwargs.items()}
        results = tensors_in(args[0] if operator.in_place else result)
        if not sources and not any(map(is_real, results)):
            return result
        traits = 0
        for shadow in sources:
            traits |= shadow.traits
        dtype = results[0].dtype if results else args[0].dtype if result is None else None
        node = torch._C._current_autograd_node()
        step = Step(twin, sources, traits, dtype, node.name() if node else "")
        result = self._taken(step, written, result, results)
        if self.tape.is_whole:
            self._record(step, args[0] if operator.in_place else result, operator)
        return result

    def _taken(self, step: Step, written: Call, result: Any, results: list[Tensor]) -> Any:
        """Computes the twins of the results. Returns what the reference gets."""
        twin, operator = step.call, written.operator
        target = twin.args[0] if operator.in_place else None
        if operator.functional and not aten.is_move(twin) and isinstance(target, Tensor):
            twin.op, twin.operator = operator.functional, operator_of(operator.functional)
        values = self._computed(step, written)
        if operator.in_place:
            return self._overwritten(step, results, tensors_in(target), tensors_in(values), result)
        if operator.outs:
            targets = tensors_in([twin.kwargs[name] for name in operator.outs])
            return self._overwritten(step, results, targets, tensors_in(values), result)
        if result is None and values is not None:
            result = values.to(step.dtype, copy=True)
        if isinstance(result, list | tuple):
            pairs = enumerate(zip(result, values, strict=True))
            return type(result)([self._adopted(step, x, value, i) for i, (x, value) in pairs])
        return self._adopted(step, result, values, 0)

    def _record(self, step: Step, result: Any, operator: Operator) -> None:
        """A tape holds calls that give one real tensor. Any other might steer the reference."""
        is_plain = isinstance(result, Tensor) and result.is_floating_point() and not operator.outs
        is_plain &= operator.name != aten.ASSERTS_A_RANGE
        shadow = self._shadows.find(result) if is_plain else None
        if shadow is not None and (operator.in_place or shadow not in step.sources):
            self.tape.compute(step, result, shadow, operator.in_place)
        else:
            self.tape.abandon()

    @staticmethod
    def _is_left_to_twin(call: Call) -> bool:
        """A CPU is very slow at 16-bit products, and the twin's result serves as well."""
        is_plain = call.op._overloadname == "default" and not call.operator.in_place
        is_product = call.operator.name in ("mm", "bmm", "addmm", "baddbmm", "convolution")
        return is_plain and is_product and is_real(call.args[0])

    def _computed(self, step: Step, written: Call) -> Any:
        call, name = step.call, step.call.operator.name
        if call["half_to_float"]:
            call.args[2] = False
        if name == "_fused_rms_norm" and call["eps"] is None:
            call.args = [*call.args[:2], call["weight"], torch.finfo(torch.float32).eps]
        try:
            return self._arithmetic.result_of(step)
        except NotImplementedError as error:
            raise UnsupportedError(
                f"it calls {written.op.name()}, which PyTorch cannot do in {self._arithmetic.wide}"
            ) from error

    def _overwritten(
        self,
        step: Step,
        tensors: list[Tensor],
        twins: list[Tensor],
        values: list[Tensor],
        result: Any,
    ) -> Any:
        for tensor, twin, value in zip(tensors, twins, values or twins, strict=True):
            if is_real(tensor):
                shadow = self._shadows.of(tensor)
                shadow.traits = shadow.traits & ~BLANK | step.traits & INHERITED
                value = self._arithmetic.stored(step, value, tensor.dtype, shadow.traits)
            if value is not twin:
                twin.copy_(value)
        return result

    def _adopted(self, step: Step, result: Any, values: Any, position: int) -> Any:
        if not is_real(result):
            return values if result is not None else None
        if values is None or values.shape != result.shape:
            return result  # A workspace, whose size depends on the type.
        name = step.call.operator.name
        if position > 0 and name in aten.NORMS:
            self._shadows.attach(result, values, step.traits & INHERITED | STATISTIC)
        elif self._shadows.find(result) is None:  # Or else it is a view, and does not say so.
            traits = self._traits_of(step, result)
            values = self._arithmetic.stored(step, values, result.dtype, traits)
            step.hand_on(self._shadows.attach(result, values, traits))
        return result

    @staticmethod
    def _traits_of(step: Step, result: Tensor) -> int:
        name, traits = step.call.operator.name, step.traits & INHERITED
        if name in ("_to_copy", "clone"):
            return step.traits & ~(INPUT | BLANK)
        if name in aten.REDUCTIONS or any(
            x.traits & STATISTIC and x.length == result.numel() for x in step.sources
        ):
            traits |= STATISTIC
        if name in ("_log_softmax", "logsumexp", "cumsum"):
            step.sources[0].traits |= EXPONENT
            traits |= EXPONENT
        if name in aten.PRODUCTS or aten.is_outer_product(step.call):
            traits |= PRODUCT
        if name == "mul" and len(step.sources) == 2:
            traits |= TERMS
        if name in ("mul", "div") and step.traits & STATISTIC:
            for source in step.sources:
                source.traits |= SCALED
        return traits

    def _hand_over_bits(self, tensor: Tensor) -> None:
        """The reference is about to read the bits, which must be those of this arithmetic."""
        if (shadow := self._shadows.find(tensor)) is not None:
            self.tape.abandon()
            whole = (shadow.length,), (1,), 0
            tensor.as_strided(*whole).copy_(shadow.values.as_strided(*whole))
            self._shadows.forget(tensor)
