"""The fused head and loss in three matrix products: the forward pass finds the gradients too."""

from typing import Any

import torch
from torch import Tensor


def _with_gradients(
    tensors: tuple[Any, ...], d_loss: Tensor, options: tuple[int, int | None], check_values: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """d_hidden, d_weight and the loss. `options` is `ahead` and `logits_bytes`."""
    hidden, weight, labels, cu_seqlens = tensors
    d_hidden, d_weight, loss = torch.ops.assay.ncp_head_loss_backward(
        hidden, weight, labels, d_loss, cu_seqlens, *options, check_values
    )
    return d_hidden, d_weight, loss


class EarlyGradients(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,
        weight: Tensor,
        labels: Tensor,
        cu_seqlens: Tensor | None,
        ahead: int,
        logits_bytes: int | None,
        check_values: bool,
    ) -> Tensor:
        tensors = hidden, weight, labels, cu_seqlens
        options = ahead, logits_bytes
        one = hidden.new_ones((), dtype=torch.float32)
        d_hidden, d_weight, loss = _with_gradients(tensors, one, options, check_values)
        ctx.save_for_backward(*tensors)
        ctx.options, ctx.gradients = options, (d_hidden, d_weight)
        return loss

    @staticmethod
    def backward(ctx: Any, d_loss: Tensor) -> tuple[Tensor | None, ...]:
        # With no axes it would be rounded to the gradients' type before it multiplies them.
        factor = d_loss.reshape(1)
        if torch.compiler.is_compiling():
            gradients = [(x * factor).to(x.dtype) for x in ctx.gradients]
        elif ctx.gradients is None or torch.is_grad_enabled():
            # A second pass over a retained graph. Or one that records a graph, in which the
            # gradients must not pass for constants.
            gradients = list(_with_gradients(ctx.saved_tensors, d_loss, ctx.options, False)[:2])
        else:
            # Scaled in place and given away, so that the weight's gradient never exists twice.
            gradients, ctx.gradients = [x.mul_(factor) for x in ctx.gradients], None
        return *gradients, None, None, None, None, None
