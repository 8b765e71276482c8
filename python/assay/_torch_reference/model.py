"""An honest model: the reference's own steps in fp32, rounding wherever the class allows."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from assay._torch_reference import decisions, sums
from assay._torch_reference.arithmetic import Arithmetic, Step
from assay._torch_reference.aten import (
    PRODUCTS,
    SOFTMAXES,
    Call,
    is_move,
    is_outer_product,
    is_real,
    operator_of,
    tensors_in,
)
from assay._torch_reference.compounds import COMPOUNDS
from assay._torch_reference.functions import FUNCTIONS, approximate
from assay._torch_reference.modes import DispatchMode
from assay._torch_reference.recurrence import Decays
from assay._torch_reference.rounding import NARROW_TYPES, Rounding
from assay._torch_reference.shadows import (
    EXPONENT,
    INPUT,
    NARROW,
    SCALED,
    STATISTIC,
    VARIES,
    Shadow,
)

_RULES = {
    **dict.fromkeys(PRODUCTS, sums.product),
    **dict.fromkeys(sums.SUMS, sums.total),
    **dict.fromkeys(SOFTMAXES, sums.softmax),
    "_softmax_backward_data": sums.softmax_backward,
    "_log_softmax_backward_data": sums.log_softmax_backward,
}


def _is_column_by_row(call: Call) -> bool:
    """An outer product stays one where a length of 1 makes it look like a scaling."""
    a, b = call.args[:2]
    return min(a.dim(), b.dim()) > 1 and any(
        column.shape[-1] == 1 and (row.shape[-2] == 1 or row.stride(-2) == 0)
        for column, row in ((a, b), (b, a))
    )


class Model(Arithmetic):
    wide = torch.float32

    def __init__(self, rounding: Rounding, truth: Arithmetic, tokens: list[int]) -> None:
        """`tokens` has the length of each axis that the reference loops over."""
        super().__init__()
        self._rounding = rounding
        self._truths: Iterator[Tensor] = iter(truth.decided)
        self._is_thorough = rounding.is_thorough
        self._pieces = 1 if rounding.is_hasty else max([1, *tokens])
        """A loop holds an activation token by token."""
        self.decays = Decays(tokens, rounding) if tokens and self._is_thorough else None

    def rounded(self, values: Tensor, dtype: torch.dtype, traits: int) -> Tensor:
        # A loop's state is no different from any other step, so the loosest class rounds them all.
        is_activation = traits & NARROW and not traits & (STATISTIC | EXPONENT)
        if self._rounding.level == "narrow-state" and is_activation and dtype not in NARROW_TYPES:
            dtype = self._rounding.input_type
        return self._rounding.to_type(values, dtype)

    def start_backward(self, saved: list[Shadow], largest_output: int) -> None:
        """A kernel may save an activation in the input type, but not a statistic."""
        for shadow in saved:
            if shadow.largest_logits is not None:
                sums.recompute_softmax(shadow.values, shadow.largest_logits, self._rounding)
        if self._rounding.input_type not in NARROW_TYPES:
            return
        inputs = [x.length for x in saved if x.traits & INPUT and x.traits & NARROW]
        least = min(largest_output, max(inputs, default=0)) / self._pieces
        for shadow in saved:
            is_activation = not shadow.traits & (INPUT | STATISTIC | EXPONENT)
            if is_activation and shadow.traits & NARROW and shadow.length >= least:
                shadow.values.copy_(
                    self._rounding.saved(shadow.values, bool(shadow.traits & SCALED))
                )

    def compute(self, step: Step) -> Any:
        operand = decisions.operand_of(step)
        if operand is None:
            return self.continuous(step)
        truth = next(self._truths, None)
        # After another branch than the truth's there is nothing to compare with.
        if truth is not None and truth.shape == operand.shape:
            if decisions.is_settled(step, truth):
                return decisions.settled(step, operand)
            if self._is_thorough:
                return decisions.decide(step, operand, truth, self._rounding)
        return decisions.quantised(step, step.call.run())

    def sorted_integers(self, call: Call) -> Any:
        """A kernel's counting sort is stable, and PyTorch's only if it is asked to be."""
        if not self._is_thorough:
            return call.run()
        return call.args[0].sort(stable=True, dim=call["dim"], descending=call["descending"])

    def continuous(self, step: Step) -> Any:
        call, name = step.call, step.call.operator.name
        reals = [x for x in call.tensors() if is_real(x)]
        if is_move(call) or not reals or call.operator.in_place or call.operator.outs:
            return decisions.quantised(step, call.run())
        if any(x.is_complex() for x in reals):
            return self._unknown(step)
        if name == "scatter_reduce" and call["reduce"] == "sum":
            return sums.total(step, self._rounding)
        if rule := _RULES.get(name):
            return rule(step, self._rounding)
        if compound := COMPOUNDS.get(call.op):
            with _StepByStep(self, step):
                return compound(*call.args, **call.kwargs)
        if name in FUNCTIONS:
            if name == "exp" and self.decays and step.traits & VARIES:
                call.args[0] = self.decays.log_gate(call.args[0])
            return approximate(call, self._rounding, self._is_thorough)
        if not call.operator.is_pointwise:
            return self._unknown(step)
        result = self._multiplied(step) if name == "mul" else call.run()
        if not isinstance(result, Tensor) or result.dtype != self.wide:
            return result
        if name in ("add", "sub", "rsub"):
            result = self._added(step, result)
        is_fp32 = step.dtype not in NARROW_TYPES
        return self._rounding.last_place(result) if self._is_thorough and is_fp32 else result

    def _added(self, step: Step, total: Tensor) -> Tensor:
        rounding, (a, b) = self._rounding, step.call.args[:2]
        if rounding.is_hasty or (rounding.model == 1 and rounding.level != "fp32"):
            return total
        a, b = (x if isinstance(x, Tensor) else total.new_full((), x) for x in (a, b))
        if (alpha := step.call["alpha"]) not in (None, 1):
            a, b = (a * alpha, b) if step.call.operator.name == "rsub" else (a, b * alpha)
        a, b = (x.to(total.device, self.wide) for x in (a, b))
        return rounding.cancelled(total, a, b, not step.traits & VARIES)

    def _multiplied(self, step: Step) -> Any:
        call, rounding = step.call, self._rounding
        if len(step.sources) < 2:
            return call.run()
        if step.traits & NARROW and (_is_column_by_row(call) or is_outer_product(call)):
            return call.run({i: rounding.matrix_operand(x) for i, x in enumerate(call.args)})
        result = call.run()
        if self.decays and step.node == "ExpBackward0":
            return self.decays.gate_gradient(result, *call.args)
        return result

    def _unknown(self, step: Step) -> Any:
        """A stable algorithm gives the exact result for inputs that are off by a roundoff."""
        call = step.call
        if step.dtype in NARROW_TYPES or not step.traits & VARIES or self._rounding.model == 0:
            return call.run()

        def moved(x: Tensor) -> Tensor:
            return x * (1 + self._rounding.signs(x) * 2.0**-23)

        result = call.run({i: moved(x) for i, x in enumerate(call.args) if is_real(x)})
        return sums.folded(call, result, self._rounding)


class WatchedModel(Model):
    """Keeps what each discontinuous step got, as the truth does."""

    def compute(self, step: Step) -> Any:
        if (operand := decisions.operand_of(step)) is not None:
            self.decided.append(operand.clone())
        return super().compute(step)


class _StepByStep(DispatchMode):
    """Hands the calls inside a compound one back to the model."""

    def __init__(self, model: Model, whole: Step) -> None:
        super().__init__()
        self._model, self._traits, self._node = model, whole.traits & VARIES, whole.node

    def dispatch(self, op: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        call = Call(op, operator_of(op), args, kwargs)
        is_fp32 = all(x.dtype != torch.float64 for x in tensors_in(args))
        if call.operator.is_view or op.namespace != "aten" or not is_fp32:
            return call.run()
        return self._model.continuous(Step(call, [], self._traits, torch.float32, self._node))
