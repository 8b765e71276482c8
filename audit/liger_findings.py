"""Confirms what docs/audit.md reports of Liger, with nothing from assay."""

from collections.abc import Callable

import torch
from liger_kernel.transformers.functional import liger_cross_entropy, liger_group_norm
from torch.nn.functional import cross_entropy, group_norm

device = "cuda" if torch.cuda.is_available() else "cpu"  # A CPU needs Triton's interpreter.
values = torch.tensor([[1.0, 2.0], [3.0, 5.0]], device=device)
labels = torch.tensor([0, 1], device=device)


def gradient(loss_of: Callable[..., torch.Tensor], *, column_major: bool) -> torch.Tensor:
    logits = (values.T.contiguous().T if column_major else values.clone()).requires_grad_()
    loss = loss_of(logits, labels)
    assert torch.isclose(loss, cross_entropy(values, labels))
    return torch.autograd.grad(loss, logits)[0]


right = gradient(cross_entropy, column_major=True)
by_rows, by_columns = (gradient(liger_cross_entropy, column_major=x) for x in (False, True))
print("PyTorch:", right.tolist())
print("Liger, row-major:", by_rows.tolist())
print("Liger, column-major:", by_columns.tolist())
assert torch.allclose(by_rows, right)
assert torch.equal(by_columns, values), "the gradient is no longer the logits themselves"

# Its kernel takes 32,768 columns at a time.
masked, last = torch.zeros(1, 40_000, device=device), torch.tensor([39_999], device=device)
masked[0, :32_768] = -torch.inf
losses = [loss_of(masked, last) for loss_of in (cross_entropy, liger_cross_entropy)]
print("a first block of -inf, PyTorch and Liger:", *(loss.item() for loss in losses))
assert losses[0].isfinite()
assert losses[1].isnan(), "it no longer gives NaN"

# One group of two values, 0.25 either side of their mean, which should become -1 and 1.
x, one = torch.tensor([[[3000.0, 3000.5]]], device=device), torch.ones(1, device=device)
normalised = [group_norm(x, 1, one, 0 * one, 1e-6), liger_group_norm(x, one, 0 * one, 1, 1, 1e-6)]
print("GroupNorm of 3000 and 3000.5, PyTorch and Liger:", *(y.tolist() for y in normalised))
assert torch.allclose(normalised[0].abs(), one, atol=0.01)
assert not torch.allclose(*normalised, atol=0.5), "its variance no longer cancels"

if device == "cuda":  # The interpreter has no bf16.
    # The bias's gradient counts the elements, and in bf16 256 + 1 is 256.
    x = torch.randn(1000, 1, 1, device=device).bfloat16()
    weight, bias = (one.bfloat16().requires_grad_() for _ in range(2))
    (count,) = torch.autograd.grad(liger_group_norm(x, weight, bias, 1, 1, 1e-6).sum(), bias)
    print("GroupNorm's d_bias over 1,000 rows of one element:", count.item())
    assert count == 256, "it no longer adds in bf16"

    x = torch.tensor([[[100, 100.5]]], device=device).bfloat16()
    (slope,) = torch.autograd.grad(liger_group_norm(x, weight, bias, 1, 1, 1e-6)[0, 0, 0], weight)
    print("GroupNorm of bf16 100 and 100.5: d_weight is", slope.item(), "and should be -1")
    assert slope == 0, "it no longer saves the mean in bf16"
