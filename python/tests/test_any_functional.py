"""PyTorch's own kernels pass against plain references, and fail when a result is made 5% low."""

import assay
import pytest
import torch
from plain_references import PAIRS

TYPES = [torch.float32, torch.bfloat16, torch.float16]


@pytest.mark.parametrize("name", PAIRS)
def test_it_passes_on_several_seeds(name):
    kernel, plain, make = PAIRS[name]
    for seed, dtype in enumerate(TYPES):
        report = assay.check(
            kernel,
            reference=plain,
            example=lambda dtype=dtype: make(dtype),
            seed=seed,
            families=["example", "amplitudes"] if seed else ["tails"],
            failures=None,
        )
        assert report.passed, report


class Lowered(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, value, gradient):
        ctx.gradient = gradient
        return x * value

    @staticmethod
    def backward(ctx, upstream):
        return upstream * ctx.gradient, None, None


@pytest.mark.parametrize("name", ["attention", "layer_norm", "cross_entropy", "conv1d", "gelu"])
def test_each_result_fails_alone_when_it_is_five_percent_low(name):
    kernel, plain, make = PAIRS[name]
    torch.manual_seed(0)
    example = make(torch.bfloat16)
    for low in [-1, *(i for i, x in enumerate(example) if x.requires_grad)]:

        def lowered(*inputs, low=low):
            inputs = [Lowered.apply(x, 1, 0.95) if i == low else x for i, x in enumerate(inputs)]
            return Lowered.apply(kernel(*inputs), 0.95 if low < 0 else 1, 1)

        report = assay.check(
            lowered,
            reference=plain,
            example=example,
            families="ordinary",
            known={"ordinary": "a known failure is counted, and takes no time to shrink"},
        )
        assert report.details["known"][0]["cases"] == 1, report
