"""Sums and matrix products in an honest model.

A library adds in one order only, which would give every model the same error. So each sum is
moved by the error of another order, which follows from the size of its terms.
"""

from typing import Any

import torch
from torch import Tensor

from assay._torch_reference.arithmetic import Step
from assay._torch_reference.aten import PRODUCTS, Call, is_real, multiplications, names_in
from assay._torch_reference.rounding import ROUNDOFF, SERIAL_MODEL, Rounding, squared
from assay._torch_reference.shadows import NARROW, PRODUCT, TERMS, VARIES

_AVERAGES = names_in("mean avg_pool2d avg_pool3d _adaptive_avg_pool2d _adaptive_avg_pool3d")
# These are linear, so the same call on squares adds up the squares of the terms.
SUMS = _AVERAGES | names_in("""
    sum nansum cumsum trace index_add scatter_add embedding_dense_backward col2im unfold_backward
    index_put _index_put_impl
""")
_FOLDS = names_in("prod cumprod logcumsumexp _cdist_forward")
_SHORT_SUM = 128


def _reals(call: Call) -> dict[int, Tensor]:
    return {i: x for i, x in enumerate(call.args) if is_real(x)}


def _terms_of_product(call: Call, result: Tensor, which: int) -> float:
    is_bias_gradient = which == 2
    work = call.args[0].numel() if is_bias_gradient else multiplications(call, result)
    return float(work / max(result.numel(), 1))


def product(step: Step, rounding: Rounding) -> Any:
    call, operands = step.call, _reals(step.call)
    # Angles from positions are a product too, but of nothing that a tensor core would get.
    on_tensor_cores = bool(step.traits & NARROW)
    if call.operator.name in ("mm", "bmm") and step.node:
        a, b = call.args[:2]
        step.term_sizes = (squared(a).sum(-1) * squared(b).mean((-2, -1))[..., None]).sqrt()
    if on_tensor_cores:
        operands |= {i: rounding.matrix_operand(call.args[i]) for i in PRODUCTS[call.operator.name]}
    if on_tensor_cores and rounding.rounds_operands:
        return call.run(operands)  # Rounded operands hide the order.
    # In fp64, since the program may have allowed tf32 in PyTorch's own fp32 products.
    wide = {i: x.double() for i, x in operands.items()}
    totals, squares = call.run(wide), call.run({i: x.square() for i, x in wide.items()})

    def moved(total: Tensor, square: Tensor, which: int) -> Tensor:
        return rounding.summed(total, square, _terms_of_product(call, total, which)).float()

    if isinstance(totals, Tensor):
        return moved(totals, squares, 0)
    pairs = enumerate(zip(totals, squares, strict=True))
    return tuple(None if total is None else moved(total, square, i) for i, (total, square) in pairs)


def total(step: Step, rounding: Rounding) -> Tensor:
    call, name, operands = step.call, step.call.operator.name, _reals(step.call)
    if name == "sum" and step.traits & NARROW and step.traits & TERMS:
        operands[0] = rounding.matrix_operand(operands[0])
    result = call.run(operands)
    if rounding.is_hasty or not result.numel():
        return result
    if not step.traits & VARIES and (result == result.round()).all():
        return result  # Counts are exact in any order.
    terms = max(x.numel() for x in operands.values()) / result.numel()
    squares = call.run({i: squared(x) for i, x in operands.items()})
    if name == "cumsum" and result.dim() > 0:
        terms = result.shape[call["dim"]]
        # A scan from the other end may be the total less the scan from this one.
        result = rounding.off_by(result, squares.amax(call["dim"], True).sqrt(), 1)
    if name in ("sum", "mean") and rounding.model == SERIAL_MODEL and terms > _SHORT_SUM:
        lost = _lost_one_by_one(operands[0], call["dim"]).reshape(result.shape)
        return (result + lost / (terms if name == "mean" else 1)).to(result.dtype)
    return rounding.summed(result, squares / terms if name in _AVERAGES else squares, terms)


def _lost_one_by_one(x: Tensor, dims: list[int] | None) -> Tensor:
    """An fp32 accumulator rounds each term to its own last place.

    Terms that repeat, or that are small beside it, all err one way, which chance does not cover.
    """
    dims = sorted(dim % x.dim() for dim in dims or range(x.dim()))
    terms = x.movedim(dims, list(range(-len(dims), 0))).flatten(-len(dims)).double()
    last_place = torch.exp2(terms.cumsum(-1).abs().log2().floor()) * 2 * ROUNDOFF
    return ((terms / last_place).round() * last_place - terms).nan_to_num(0, 0, 0).sum(-1)


def folded(call: Call, result: Any, rounding: Rounding) -> Any:
    """Where the call folds many terms into each result, as a sum does, each step rounds."""
    name, x = call.operator.name, call.args[0]
    if name not in _FOLDS or result.is_complex() or not result.numel() or not x.dim():
        return result
    dim = -1 if name == "_cdist_forward" else call["dim"]
    terms = x.numel() if dim is None else x.shape[dim]
    return rounding.summed(result, squared(result) / max(terms, 1), terms)


def softmax_backward(step: Step, rounding: Rounding) -> Tensor:
    """p · (g − Σ p g). Attention takes that sum from its saved output instead, as dO · O."""
    g, p, dim = step.call.args[:3]
    inner = (g * p).sum(dim, keepdim=True)
    size = (squared(g) * p).sum(dim, keepdim=True).sqrt()
    inner = rounding.off_by(inner, size, 4)
    if step.sources[0].traits & PRODUCT and g.numel():
        terms = step.sources[0].term_sizes
        if terms is not None and terms.numel() == size.numel():
            size = torch.maximum(size, terms.view(size.shape))
        inner = rounding.off_by(inner, size, 4)
        if step.traits & NARROW:
            # Where one key has all the weight, the output is its value, and is not rounded.
            share = (1 - p.amax(dim, keepdim=True)).clamp(0, rounding.operand_roundoff() / 2)
            inner = rounding.off_by(inner, size * share, 1 / ROUNDOFF)
    return p * (g - inner)


def log_softmax_backward(step: Step, rounding: Rounding) -> Tensor:
    g, log_p, dim = step.call.args[:3]
    squares = squared(g).sum(dim, keepdim=True)
    inner = rounding.summed(g.sum(dim, keepdim=True), squares, g.numel() / max(squares.numel(), 1))
    taken = log_p.exp() * rounding.bias * inner
    return rounding.cancelled(g - taken, g, taken, False)


def softmax(step: Step, rounding: Rounding) -> Tensor:
    """Kernels scale the logits by log₂e before they subtract the largest, which rounds them."""
    call, x = step.call, step.call.args[0]
    size = x.abs()
    result = call.run({0: rounding.off_by(x, size.masked_fill(size > 1 / ROUNDOFF, 0), 1)})
    if not x.numel() or not x.dim():
        return result
    if call.operator.name in ("_softmax", "_safe_softmax"):
        step.largest_logits = x.amax(call["dim"], True)
    one = torch.ones_like(result if call.operator.name == "logsumexp" else x.sum(call["dim"], True))
    # What the normalising sum and the approximate functions leave, as a share of that sum.
    error = rounding.summed(one, one / (terms := x.numel() / one.numel()), terms) - 1
    error = error.sign() * (error.abs() + 4 * ROUNDOFF)
    if call.operator.name == "logsumexp":
        return result + error
    if call.operator.name == "_log_softmax":
        largest = x.amax(call["dim"], True).abs()
        return rounding.off_by(error, largest.masked_fill(largest > 1 / ROUNDOFF, 0), 1) + result
    return (result * (1 + error)).clamp_(max=1)


def recompute_softmax(p: Tensor, largest_logits: Tensor, rounding: Rounding) -> None:
    """In place. Attention saves only each row's log-sum in fp32, and finds p from that again."""
    if p.dim() == largest_logits.dim():
        # A huge negative one is a mask's stand-in for −∞.
        size = largest_logits.masked_fill(largest_logits < -1 / ROUNDOFF, 0)
        p.mul_(rounding.off_by(torch.zeros_like(size), size, 1).clamp_(max=20).exp_())
