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
from assay._torch_reference.aten import Call, UnsupportedError, is_real, operator_of, tensors_in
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

_VIEW_AS_TYPE = torch.ops.aten.view.dtype
# What these allocate may reach the reference's own code.
_SHOW_ALLOCATIONS = aten.UNINITIALISED | {"new", "grad", "backward"}
_LEAVES_PYTORCH = {
    getattr(Tensor, name): name for name in ("numpy", "__array__", "__dlpack__", "data_ptr")
}


@contextmanager
def _by_default(dtype: torch.dtype) -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


class _Borders(TorchFunctionMode):  # type: ignore[misc]
    """Watches the ways out of PyTorch that are no ATen calls."""

    def __init__(self, interpreter: "Interpreter") -> None:
        super().__init__()
        self._interpreter = interpreter
        self.allocates_for_itself = False
        """Whether this is inside a function of PyTorch's, which may fill what it allocates."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.tolist and is_real(args[0]):
            return self._interpreter.value_of(args[0]).tolist()
        if func in _LEAVES_PYTORCH and is_real(args[0]) and self._interpreter.follows(args[0]):
            raise UnsupportedError(
                f"it calls Tensor.{_LEAVES_PYTORCH[func]}, after which assay cannot see its "
                "arithmetic: write it in PyTorch alone"
            )
        name = getattr(func, "__name__", "")
        self.allocates_for_itself = name not in _SHOW_ALLOCATIONS
        try:
            return func(*args, **(kwargs or {}))
        finally:
            self.allocates_for_itself = False


class Interpreter(DispatchMode):
    def __init__(self, arithmetic: Arithmetic) -> None:
        super().__init__()
        self._arithmetic = arithmetic
        self._shadows = Shadows(arithmetic.wide)
        self._borders = _Borders(self)

    @contextmanager
    def running(self) -> Iterator[None]:
        with unfused(), self._borders, self:
            yield

    def add_input(self, tensor: Tensor, traits: int) -> None:
        self._shadows.of(tensor.detach()).traits = traits | INPUT

    def follows(self, tensor: Tensor) -> bool:
        shadow = self._shadows.find(tensor)
        return shadow is not None and bool(shadow.traits & (INHERITED | BLANK))

    def value_of(self, tensor: Tensor) -> Tensor:
        """A copy of what this arithmetic has in the tensor's place."""
        with torch.utils._python_dispatch._disable_current_modes():
            tensor = tensor.detach()
            return (self._twin(tensor, []) if is_real(tensor) else tensor).clone()

    def start_backward(self, largest_output: int) -> None:
        self._arithmetic.start_backward(self._shadows.alive(), largest_output)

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
            if is_real(result) and not self._borders.allocates_for_itself:
                self._shadows.of(result).traits = BLANK
            return result
        if operator.name == "sort" and not is_real(args[0]) and not operator.outs:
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
        step = Step(twin, sources, traits, dtype)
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
            result = values.to(dtype, copy=True)
        if isinstance(result, list | tuple):
            pairs = enumerate(zip(result, values, strict=True))
            return type(result)([self._adopted(step, x, value, i) for i, (x, value) in pairs])
        return self._adopted(step, result, values, 0)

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
            if step.sources:
                return self._arithmetic.compute(step)
            # The result has the default type, as in arange(n) / n.
            with _by_default(self._arithmetic.wide):
                return self._arithmetic.compute(step)
        except NotImplementedError as error:
            raise UnsupportedError(
                f"it calls {written.op.name()}, which PyTorch cannot do in {self._arithmetic.wide}"
            ) from error

    def _rounded(self, step: Step, tensor: Tensor, values: Tensor, traits: int) -> Tensor:
        if aten.is_move(step.call) and all(x.dtype == tensor.dtype for x in step.sources):
            return values
        if values.dtype != self._arithmetic.wide:
            if values.is_complex():
                return values
            values = values.to(self._arithmetic.wide)
        return self._arithmetic.rounded(values, tensor.dtype, traits)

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
                value = self._rounded(step, tensor, value, shadow.traits)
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
            values = self._rounded(step, result, values, traits)
            is_copy = name in ("_to_copy", "clone") and step.sources
            origin = step.sources[0] if is_copy else step
            shadow = self._shadows.attach(result, values, traits)
            shadow.term_sizes = origin.term_sizes
            if origin is step or shadow.values.shape == step.sources[0].values.shape:
                shadow.largest_logits = origin.largest_logits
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
            whole = (shadow.length,), (1,), 0
            tensor.as_strided(*whole).copy_(shadow.values.as_strided(*whole))
            self._shadows.forget(tensor)
