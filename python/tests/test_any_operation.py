"""assay.check with a reference: planted faults, modules, refusals and the overriding keywords."""

from functools import partial

import assay
import planted_faults as planted
import pytest
import torch
import torch.nn.functional as F
from torch import nn

randn = torch.randn


def check(kernel, reference, example, families=(), **keywords):
    return assay.check(
        kernel, reference=reference, example=example, families=families, failures=None, **keywords
    )


SCAN = planted.scan, planted.scan_example
QUANTISE = planted.quantise, lambda: (randn(8, 64).bfloat16(),)
ROUTE = planted.route, lambda: (randn(12, 32), randn(8, 32))
STEP = planted.momentum_step, lambda: (randn(100), randn(100), randn(100), 0.1)
MEANS = planted.segment_means, lambda: (randn(20, 8).requires_grad_(), torch.tensor([0, 3, 9, 20]))
ROWS = planted.standardise, planted.rows_example
SOFTMAX = planted.row_softmax, lambda: (randn(8, 64),)
CAPPED = planted.capped_log_sum, lambda: (randn(8, 64),)
ENTROPY = planted.entropy, lambda: (randn(8, 256).softmax(-1),)
TILES = planted.standardise_in_tiles

# The operation, a right kernel, what makes it wrong, and a default family that shows it.
FAULTS = {
    "factorised decay": (SCAN, planted.chunked_scan, {"factorises": True}, "strong-decay"),
    "narrow carry": (SCAN, planted.chunked_scan, {"carried_type": torch.float16}, "no-decay"),
    "code that wraps": (QUANTISE, planted.quantise_by_reciprocal, {"top": 128}, "ordinary"),
    "empty block": (QUANTISE, planted.quantise_by_reciprocal, {"least": 0}, "amplitudes"),
    "narrow index": (
        ROUTE,
        planted.route_from_the_end,
        {"index_type": torch.uint8},
        "stretch-weight0",
    ),
    "changed input": (STEP, planted.fused_momentum_step, {"clears": True}, "ordinary"),
    "empty sequence": (MEANS, planted.segment_means_by_index, {"least": 0}, "ordinary"),
    "padding": (ROWS, TILES, {"counts_padding": True}, "tails"),
    "assumed strides": (ROWS, TILES, planted.standardise_contiguous, "strides"),
    "short grid": (ROWS, TILES, planted.standardise_on_a_short_grid, "stretch-x0"),
    "no shift": (SOFTMAX, planted.shifted_softmax, planted.unshifted_softmax, "overflow"),
    "capped padding": (CAPPED, planted.capped_log_sum_in_tiles, {"caps_padding": True}, "negative"),
    "log of zero": (ENTROPY, planted.guarded_entropy, {"least": 0}, "ends"),
    "variance of squares": (ROWS, TILES, {"from_squares": True}, "offset"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_fails_where_the_right_kernel_passes(name):
    operation, right, change, family = FAULTS[name]
    report = check(right, *operation, [family, "example"])
    assert report.passed, report
    wrong = change if callable(change) else partial(right, **change)
    # A known failure is counted, and takes no time to shrink.
    (known,) = check(wrong, *operation, family, known={family: name}).details["known"]
    assert known["cases"] > 0


def test_a_whole_default_check_says_what_it_inferred():
    report = check(TILES, planted.standardise, partial(planted.rows_example, torch.bfloat16))
    assert report.passed, report
    assert "inferred: x[x0, x1], weight[x1] -> out, d_x, d_weight" in str(report)
    assert report.details["extent"]["largest"] == {"x0": 65539, "x1": 65539}


def test_ties_may_fall_either_way_but_a_wrong_index_may_not():
    example = (randn(8, 64).bfloat16(),)

    def last_largest(x):
        return x.shape[-1] - 1 - x.flip(-1).argmax(-1)

    assert check(last_largest, lambda x: x.argmax(-1), example, ["ordinary", "ties"])
    assert not check(lambda x: x.abs().argmax(-1), lambda x: x.argmax(-1), example, "ordinary")


def test_each_model_takes_its_own_branch():
    def plain(x):
        return x / x.abs().max().item() if x.abs().max() > 4 else x

    def kernel(x, above):
        return torch.where(x.abs().max() > above, x / x.abs().max(), x)

    families = ["ordinary", "amplitudes", "overflow"]
    assert check(partial(kernel, above=4), plain, (randn(8, 16),), families)
    assert not check(partial(kernel, above=torch.inf), plain, (randn(8, 16),), families)


def test_a_statistic_may_not_be_saved_in_the_input_type():
    class Normalise(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, saved_type):
            mean = x.float().mean(-1, keepdim=True)
            scale = (x.float().var(-1, correction=0, keepdim=True) + 1e-5).rsqrt()
            ctx.save_for_backward(x, mean.to(saved_type), scale)
            return ((x - mean) * scale).to(x.dtype)

        @staticmethod
        def backward(ctx, upstream):
            x, mean, scale = ctx.saved_tensors
            y, g = (x.float() - mean) * scale, upstream.float()
            inner = g.mean(-1, keepdim=True) + y * (g * y).mean(-1, keepdim=True)
            return (scale * (g - inner)).to(x.dtype), None

    operation = lambda x: F.layer_norm(x, x.shape[-1:]), (randn(8, 64).bfloat16().requires_grad_(),)
    assert check(lambda x: Normalise.apply(x, torch.float32), *operation, "offset")
    report = check(lambda x: Normalise.apply(x, torch.bfloat16), *operation, "offset")
    assert [failure.tensor for failure in report.failures] == ["d_x"]


def test_an_output_that_the_reference_leaves_in_fp32_may_have_the_input_type():
    operation = lambda x: x.float().exp(), (randn(8, 16).bfloat16(),), "ordinary"
    assert check(torch.exp, *operation)
    assert not check(lambda x: x.exp().float(), *operation)
    assert "out is fp16" in check(lambda x: x.float().exp().half(), *operation).failures[0].summary


class Plain(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm = nn.Linear(8, 16), nn.RMSNorm(16)

    def forward(self, x):
        return self.norm(self.linear(x))


class Fused(nn.Module):
    def __init__(self, uses_gain):
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.zeros(16, 8)), nn.Parameter(torch.zeros(16))
        self.gain, self.uses_gain = nn.Parameter(torch.zeros(16)), uses_gain

    def forward(self, x):
        gain = self.gain if self.uses_gain else self.gain * 0 + 1
        return F.rms_norm(x @ self.weight.T + self.bias, [16]) * gain


def test_modules_get_the_same_parameters_and_keep_their_own():
    fused, example = Fused(True), (randn(4, 8).requires_grad_(),)
    report = check(fused, Plain(), example, ["example", "parameters"])
    assert report.passed, report
    assert not fused.weight.any()
    assert not check(Fused(False), Plain(), (randn(4, 8),), "parameters")
    with pytest.raises(assay.InputError, match=r"no parameter to match .* linear\.weight"):
        check(nn.Linear(3, 3), Plain(), example)


def test_a_refused_size_is_no_failure_and_its_values_are_still_judged():
    def tiled(x, softmax):
        assert x.shape[1] == 64, "the width must be 64"
        if not x.is_contiguous():
            raise ValueError("x must be contiguous")
        return softmax(x)

    families = ["tails", "overflow", "strides"]
    report = check(partial(tiled, softmax=planted.shifted_softmax), *SOFTMAX, families)
    assert report.passed, report
    assert "the width must be 64" in str(report)
    assert "x must be contiguous" in str(report)
    assert report.details["extent"]["largest"]["x0"] > 64
    assert not check(partial(tiled, softmax=planted.unshifted_softmax), *SOFTMAX, families)


def test_a_refusal_of_the_example_itself_or_a_crash_elsewhere_is_a_failure():
    def refuses(x):
        raise ValueError("never")

    assert check(refuses, *SOFTMAX, "ordinary").status == "failed"
    crashes = check(
        lambda x: x.softmax(-1) + torch.zeros(8, 64)[0, : x.shape[1]], *SOFTMAX, "tails"
    )
    assert crashes.failures[0].check == "error"


def test_an_example_from_rand_gets_other_signs_unless_its_range_is_declared():
    operation = torch.relu, (torch.rand(8, 16),), ["example", "ordinary"]
    (failure,) = check(torch.clone, *operation).failures
    assert 'declare kinds={"arga": [0, 1]}' in "".join(failure.hints)
    assert check(torch.clone, *operation, kinds={"arga": [0, 1]})


def test_sizes_can_be_pinned_and_families_added():
    padded = partial(TILES, counts_padding=True)
    assert check(padded, *ROWS, "ordinary", sizes="example")
    assert check(padded, *ROWS, "ordinary", sizes={"x1": [32, 96]})
    marked = {"marked": lambda tensors: {"x": tensors["x"].clamp(max=0.125)}}
    slips = lambda x: x.masked_fill(x == 0.125, 0).softmax(-1)  # noqa: E731
    report = check(slips, *SOFTMAX, ["ordinary", "marked"], extra_families=marked)
    assert [failure.family for failure in report.failures] == ["marked"]


def test_another_form_lends_the_models_its_roundings():
    def from_squares(x, weight):
        return TILES(x, weight, from_squares=True)

    example = lambda: (50 + randn(8, 64), randn(64))  # noqa: E731
    assert not check(from_squares, planted.standardise, example, "example")
    assert check(from_squares, planted.standardise, example, "example", forms=[from_squares])


def test_a_kernel_gets_the_examples_layout():
    def kernel(a, b):
        assert b.T.is_contiguous()
        return a @ b

    assert check(kernel, torch.matmul, (randn(8, 12), randn(20, 12).T), "example")


def test_assert_close_takes_a_reference():
    x, weight = randn(8, 64).bfloat16(), randn(64).bfloat16()
    assay.assert_close(planted.standardise, (x, weight), TILES(x, weight))
    with pytest.raises(AssertionError, match=r"out is .* rounding explains"):
        assay.assert_close(planted.standardise, (x, weight), 0.95 * TILES(x, weight))
    with pytest.raises(AssertionError, match=r"out has shape \[64\], not \[8, 64\]"):
        assay.assert_close(planted.standardise, (x, weight), weight)
    inputs = {"weight": randn(9), "velocity": randn(9), "gradient": randn(9), "rate": 0.1}
    velocity = 0.9 * inputs["velocity"] + inputs["gradient"]
    assay.assert_close(planted.momentum_step, inputs, {"velocity": velocity})


def test_a_stretched_axis_that_must_be_cut_still_passes_a_power_of_two():
    def attention(q, k, v, window):
        ago = torch.arange(q.shape[2])[:, None] - torch.arange(q.shape[2])
        seen = (ago >= 0) & (ago < window)
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, attn_mask=seen)

    report = assay.check(
        lambda q, k, v, window: attention(q, k, v, window + 1),
        reference=attention,
        example=(*(torch.randn(1, 2, 32, 16, requires_grad=True) for _ in "qkv"), 512),
        families="stretch-q2",
    )
    assert report.failures, report


def test_a_volume_meets_a_tiles_edge_on_one_axis_at_a_time():
    shapes = []

    def reference(x):
        return F.avg_pool3d(F.interpolate(x, scale_factor=2), 3, 1, 1).softmax(1)

    def kernel(x):
        shapes.append(x.shape[2:])
        return reference(x)

    assert check(kernel, reference, (randn(2, 3, 4, 5, 6),), "tails", sizes={"x1": [3]})
    assert max(map(max, shapes)) >= 128
    assert max(shape.numel() for shape in shapes) < 2**16


def test_a_cache_that_is_written_in_place_is_stretched_and_has_room_for_its_rows():
    def write(cache, rows, slots):
        cache[slots] = rows

    def example():
        return torch.randn(40, 8), torch.randn(6, 8), torch.randperm(40)[:6]

    def in_16_bits(cache, rows, slots):
        cache[slots.short().long() % len(cache)] = rows

    families = ["long", "stretch-cache0", "stretch-rows0"]
    right = assay.check(write, reference=write, example=example, families=families)
    assert right.passed, right
    assert not any(family["declined"] for family in right.details["families"]), right
    assert assay.check(in_16_bits, reference=write, example=example, families=families[1]).failures


def test_a_backend_that_pytorch_finds_unfit_for_a_size_has_refused_it():
    def kernel(x):
        torch._check(x.shape[1] % 8 == 0, lambda: "No available kernel. Aborting execution.")
        return x.exp()

    report = assay.check(kernel, reference=torch.exp, example=(torch.randn(4, 16),))
    assert report.passed, report
