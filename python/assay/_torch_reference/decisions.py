"""Steps whose result jumps: comparisons, choices of a largest element, and quantising.

A kernel whose operand is within the limit of the truth may fall on the other side of a jump. So
that such an element is never held against it, some model must fall there too. Chance would not see
to that. A model therefore starts from the truth's operand, and moves it by the limit times its own
error, up or down.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from assay._torch_reference.aten import Call, names_in
from assay._torch_reference.rounding import ROUNDOFF, Rounding
from assay._torch_reference.shadows import VARIES

if TYPE_CHECKING:
    from assay._torch_reference.arithmetic import Step

_LIMIT = 8
_LAST_PAIR_BY_RANK = (6, 7)
_COMPARISONS = frozenset(("lt", "le", "gt", "ge"))
_TO_WHOLE = frozenset(("round", "floor", "ceil", "trunc"))
BY_RANK = names_in("argmax argmin max min topk sort kthvalue median")
_CHOICES = BY_RANK | names_in("""
    cummax cummin max_pool2d_with_indices max_pool3d_with_indices adaptive_max_pool2d
    adaptive_max_pool3d
""")
# The position of the operand whose sign decides a gradient.
_KINKS = {"relu": 0, "sign": 0, "sgn": 0, "leaky_relu_backward": 1, "_prelu_kernel_backward": 1}
_CASTS = {"_to_copy": 0, "copy": 1}
_ALL = _COMPARISONS | _TO_WHOLE | _CHOICES | _KINKS.keys() | _CASTS.keys()


def _is_fp8(dtype: torch.dtype | None) -> bool:
    return dtype is not None and dtype.is_floating_point and dtype.itemsize == 1


def _position(step: Step) -> int:
    name = step.call.operator.name
    return _KINKS.get(name, _CASTS.get(name, 0))


def operand_of(step: Step) -> Tensor | None:
    """What decides the step's result, or None if it is no such step."""
    call, name = step.call, step.call.operator.name
    if name not in _ALL or not step.traits & VARIES:
        return None
    if name in _COMPARISONS:
        return call.args[0] - call.args[1]
    if name in _CASTS and not _is_fp8(step.dtype):
        is_whole = step.dtype is not None and not step.dtype.is_floating_point
        if not is_whole or step.dtype in (torch.bool, torch.complex64, torch.complex128):
            return None
    if name in ("max", "min", "median") and call["dim"] is None:
        return None
    operand = call.args[_position(step)]
    return operand if operand.is_floating_point() else None


def quantised(step: Step, result: Any) -> Any:
    """A cast to 8 bits is no rounding that a kernel might spare itself. It is the operation."""
    if step.call.operator.name in _CASTS and _is_fp8(step.dtype):
        return result.copy_(result.to(step.dtype))
    return result


def slack_of(operand: Tensor, truth: Tensor) -> Tensor:
    return ((operand - truth).abs() * _LIMIT).nan_to_num(0, 0, 0)


def _scale_of(truth: Tensor) -> Tensor:
    return truth.nan_to_num(0, 0, 0).square().mean().sqrt()


def _fp32_slack(operand: Tensor, truth: Tensor) -> Tensor:
    """Under coarser rounding many elements cross a jump, and the models show that unaided."""
    slack = slack_of(operand, truth)
    return torch.minimum(slack, slack / _LIMIT + 64 * ROUNDOFF * _scale_of(truth))


def _directions(call: Call, truth: Tensor, rounding: Rounding) -> Tensor:
    """Neighbours in rank go opposite ways, so each pair meets in every other model."""
    drawn = rounding.opposed(truth)
    # Chance finds more of the orders of three or more, and of one choice after another.
    if call.operator.name not in BY_RANK or rounding.model > max(_LAST_PAIR_BY_RANK):
        return drawn
    rows, dim = (truth.flatten(), 0) if call["dim"] is None else (truth, call["dim"])
    ranks = rows.argsort(dim=dim, stable=True).argsort(dim).view(truth.shape)
    # Of an odd number of equal elements, this brings another one to the middle in each model.
    return (1 - 2 * ((ranks + rounding.model) % 2)) + drawn * (-1) ** rounding.model / 8


def _chosen(step: Step, operand: Tensor, truth: Tensor, rounding: Rounding) -> Any:
    call = step.call
    slack = slack_of(operand, truth)
    if not call["stable"]:  # Which of two equal elements comes first is then open too.
        slack = slack + (truth.abs() * 2.0**-32).nan_to_num(0, 0, 0) + 2.0**-200
    # So large an error comes from an earlier choice, as of a router's groups, and is followed.
    # It may also come from a saturated softmax, so every other pair of models goes beyond it.
    has_jumped = ((operand - truth).abs() * _LIMIT > _scale_of(truth)) & (rounding.model % 4 > 1)
    near = truth + slack * _directions(call, truth, rounding)
    moved = call.run({0: torch.where(has_jumped, operand, near)})
    if isinstance(moved, Tensor):
        return moved
    indices = moved[1]
    if call.operator.name == "topk" and rounding.model in _LAST_PAIR_BY_RANK:
        # After a jump other elements compete for every place, in more orders than models can try.
        indices = indices.roll(1, call["dim"]).where(has_jumped.any(call["dim"], True), indices)
    found = call.run()[0], indices
    if call["sorted"] is False:
        return tuple(x.roll(rounding.model % 2, call["dim"]) for x in found)
    return found


def _compared(step: Step, difference: Tensor, truth: Tensor, rounding: Rounding) -> Tensor:
    a, b = step.call.args[:2]
    # An element that is compared with a copy of itself is equal to it in any kernel.
    slack = _fp32_slack(difference, truth) + 4 * ROUNDOFF * a.abs() * (truth != 0)
    if not isinstance(b, Tensor):  # PyTorch rounds the number to the tensor's type.
        rounded = torch.tensor(float(b), dtype=step.sources[0].dtype, device="cpu")
        slack += 2 * abs(rounded.item() - b)
    if step.node:
        slack += 2.0**-200  # At the very kink of a clamp, the slope of either side is right.
    moved = truth + rounding.direction * slack
    compared = getattr(torch, step.call.operator.name)(moved, 0)
    return torch.where(moved.isfinite(), compared, step.call.run())


def decide(step: Step, operand: Tensor, truth: Tensor, rounding: Rounding) -> Any:
    call, name = step.call, step.call.operator.name
    if name in _CHOICES:
        return _chosen(step, operand, truth, rounding)
    if name in _COMPARISONS:
        return _compared(step, operand, truth, rounding)
    if name in _KINKS:
        slack = _fp32_slack(operand, truth)
        moved = torch.where(truth.abs() < slack, rounding.direction * slack, operand)
        return call.run({_position(step): moved.float()})
    slack = slack_of(operand, truth) + (4 * ROUNDOFF * truth.abs()).nan_to_num(0, 0, 0)
    return quantised(step, call.run({_position(step): truth + rounding.direction * slack}))


def is_settled(step: Step, truth: Tensor) -> bool:
    """Whether this step only changes the type of what an earlier one has made whole."""
    name = step.call.operator.name
    makes_whole = name in _TO_WHOLE or (name in _CASTS and not _is_fp8(step.dtype))
    return makes_whole and bool((truth == truth.round()).all())


def settled(step: Step, operand: Tensor) -> Any:
    return step.call.run({_position(step): operand.round()})
