"""Elementary functions in an honest model, as approximate as a GPU's."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from assay._torch_reference.aten import Call, names_in
from assay._torch_reference.rounding import ROUNDOFF, Rounding, is_short


def _of_a_slope(upstream: Tensor, x: Tensor) -> Tensor:
    return 2 * upstream.abs() * (1 + x.abs())


# A function's absolute error, in roundoffs. It is that of the textbook formula, such as
# log(1 + eˣ), where that cancels. A reference that calls expm1 or log1p asks for more, and gets it.
_Absolute = Callable[..., Tensor | float]
_ABSOLUTE: dict[str, _Absolute] = {
    **dict.fromkeys(("log", "log2", "log10", "tanh", "erf", "softplus"), lambda x, *_: 2.0),
    "log_sigmoid_forward": lambda x: 2.0,
    "elu": lambda x, *_: 2.0 * (x < 0),
    "celu": lambda x, *_: 2.0 * (x < 0),
    "sin": lambda x: 4.0,
    "cos": lambda x: 4.0,
    "gelu": lambda x: 2 * x.abs(),
    "mish": lambda x: 2 * x.abs(),
    "hardswish": lambda x: x.abs() * (x > -3),
    "hardsigmoid": lambda x: 1.0 * (x > -3),
    "silu_backward": _of_a_slope,
    "gelu_backward": _of_a_slope,
    "mish_backward": _of_a_slope,
    "softplus_backward": lambda g, *_: g.abs(),
    "log_sigmoid_backward": lambda g, *_: g.abs(),
    "sigmoid_backward": lambda g, _: g.abs(),
    "tanh_backward": lambda g, _: g.abs(),
}
_BOUNDED = frozenset(("sigmoid", "tanh", "erf", "sin", "cos"))
FUNCTIONS = _ABSOLUTE.keys() | names_in(
    "exp exp2 expm1 log1p rsqrt sqrt reciprocal sigmoid silu erfc tan sinh cosh atan"
)


def approximate(call: Call, rounding: Rounding, is_thorough: bool) -> Tensor:
    name, x = call.operator.name, call.args[0]
    if name == "exp":  # Hardware has only 2ˣ, so the argument is rounded too.
        result = torch.exp2(x * math.log2(math.e))
    elif name in ("sigmoid", "silu", "softplus", "sin", "cos") and is_thorough:
        result = call.run({0: rounding.last_place(x * rounding.grid) / rounding.grid})
    else:
        result = call.run()
    result, *others = (result,) if isinstance(result, Tensor) else result
    result = torch.where(is_short(result), result, result * rounding.bias)
    if is_thorough and name in _ABSOLUTE:
        result = result + _ABSOLUTE[name](*call.args) * (rounding.direction * ROUNDOFF)
    if name in _BOUNDED:
        result = result.clamp_(-1, 1)
    if name == "softplus":
        result = result.clamp_(min=0)
    return (result, *others) if others else result
