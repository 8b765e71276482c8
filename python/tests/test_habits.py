"""What a pass means, on kernels whose numbers are right or nearly so."""

import time

import assay
import numpy as np
import pytest
import torch
from numpy_kernels import DECLARATION, prefill
from torch.nn import functional
from torch_kernels import token_loop


def rms_norm(x, weight):
    return functional.rms_norm(x.float(), weight.shape, weight.float(), 1e-6).to(x.dtype)


def check(kernel, op="ncp.rms_norm", families=("ordinary", "tails"), **declared):
    return assay.check(kernel, op=op, families=families, failures=None, **declared)


def last_line(report):
    return str(report).splitlines()[-1]


def test_a_pass_names_its_extent():
    *_, extent, verdict = str(
        check(rms_norm, domain={"layout": "contiguous"}, families=[])
    ).splitlines()
    assert extent.startswith("judged in bf16, fp16, fp32 up to tokens=")
    assert verdict.startswith("PASSED")
    assert verdict.endswith("4 families skipped")


@pytest.mark.parametrize(
    "declines", [lambda x: len(x) > 4, lambda x: x.dtype != torch.float32], ids=["sizes", "types"]
)
def test_declining_most_cases_is_no_pass(declines):
    def kernel(x, weight):
        if declines(x):
            raise NotImplementedError
        return rms_norm(x, weight)

    report = check(kernel, families=[])
    assert report.status == "nothing-judged"
    assert "declined most of its domain" in last_line(report)


def test_a_kernel_may_lack_one_option_however_many_cases_have_it():
    def adapter(l2norm=False, **call):
        if l2norm:
            raise NotImplementedError("no fused normalisation")
        return token_loop(**call)

    report = check(adapter, "delta.prefill", ["faint-rows", "words-z7", "words-s3", "options"])
    assert report.passed, report
    assert "12 declined (it takes no l2norm=true)" in last_line(report)


@pytest.mark.parametrize(
    "crash",
    [
        lambda x: torch.linalg.solve_triangular(x[:1, :1], x[:1, :1], upper=False),
        lambda x: torch.nn.Module()(x),
    ],
    ids=["operator", "module"],
)
def test_pytorchs_own_not_implemented_error_is_a_failure(crash):
    def kernel(x, weight):
        if x.dtype == torch.bfloat16:
            crash(x)
        return rms_norm(x, weight)

    assert "NotImplementedError" in check(kernel).failures[0].summary


@pytest.mark.parametrize(
    ("convert", "summary"),
    [
        (lambda o, state: (o.float(), state), "o is fp32"),
        (lambda o, state: (o, state.double()), "final_state is fp64"),
        (lambda o, state: (o, state.to(o.dtype)), "final_state is bf16"),
    ],
)
def test_an_output_of_the_wrong_type_fails(convert, summary):
    report = check(
        lambda **call: convert(*token_loop(**call)),
        "delta.prefill",
        "tails",
        domain={"dtype": "bf16"},
    )
    assert summary in report.failures[0].summary


def test_numpy_may_return_fp32_for_bf16_alone():
    def widened(**call):
        o, state = prefill(**call)
        return o.astype(np.float32), state

    for dtype, passes in [("bf16", True), ("fp16", False)]:
        declared = DECLARATION | {"domain": DECLARATION["domain"] | {"dtype": dtype}}
        assert check(widened, **declared, families="no-decay").passed == passes


def test_assert_close_refuses_the_wrong_type():
    inputs = {"x": torch.randn(3, 8).bfloat16(), "weight": torch.ones(8).bfloat16()}
    with pytest.raises(AssertionError, match="out is fp32, not bf16"):
        assay.assert_close("ncp.rms_norm", inputs, rms_norm(**inputs).float())


def test_a_result_that_the_next_call_overwrites_fails_and_replays():
    scratch = torch.empty(1 << 16, dtype=torch.uint8)

    def kernel(x, weight):
        return scratch.view(x.dtype)[: x.numel()].view(x.shape).copy_(rms_norm(x, weight))

    (failure,) = assay.check(kernel, op="ncp.rms_norm", families="ordinary").failures
    assert "overwrote the out that its last call returned" in failure.summary
    assert assay.check(kernel, op="ncp.rms_norm", inputs=failure.file).status == "failed"


def test_a_result_may_be_a_view_of_an_input():
    def kernel(d_out, **unused):
        return d_out, torch.zeros_like(unused["predicted"])

    report = check(kernel, "ncp.inject_backward", "ordinary", domain={"span": 8, "lengths": 7})
    assert report.passed, report


def test_a_backward_function_may_call_autograd_itself():
    def backward(x, weight, d_out):
        leaves = x.requires_grad_(), weight.requires_grad_()
        return torch.autograd.grad(rms_norm(*leaves), leaves, d_out)

    with torch.no_grad():
        assert check(backward, "ncp.rms_norm_backward").passed


@pytest.mark.parametrize("dtype", ["bf16", "fp16", "fp32"])
def test_a_computed_nan_is_not_taken_for_memory_that_was_not_written(dtype):
    def computes_nan(x, weight):
        return torch.maximum(x.float() * torch.nan, weight.float()).to(x.dtype)

    declared = {"domain": {"dtype": dtype, "width": 64}}
    assert check(computes_nan, **declared).failures[0].summary == "out is not finite"


def test_fp32_inputs_are_judged_in_class_fp32_and_a_failure_names_the_class_that_passes():
    def tf32(x):
        return (x.float().view(torch.int32) + 0x1000 & -0x2000).view(torch.float32).to(x.dtype)

    def kernel(q, k, **call):
        return token_loop(tf32(q), tf32(k), **call)

    assert check(kernel, "delta.prefill", "no-decay", domain={"dtype": "bf16"}).passed
    fp32 = {"families": "no-decay", "domain": {"dtype": "fp32"}}
    assert "--precision tensor-core" in str(
        check(kernel, "delta.prefill", **fp32).failures[0].hints
    )
    assert check(kernel, "delta.prefill", precision="tensor-core", **fp32).passed


def test_a_decode_step_is_judged_in_class_fp32():
    torch.manual_seed(0)
    q, k, v = functional.normalize(torch.randn(3, 1, 2, 16), dim=-1).bfloat16()
    step = {"q": q, "k": k, "v": v, "beta": torch.rand(1, 2), "g": -torch.rand(1, 2)}
    pool = torch.randn(1, 2, 16, 16)
    inputs = step | {"pool": pool, "slots": torch.tensor([0], dtype=torch.int32)}
    assay.assert_close("delta.decode", inputs, token_loop(**step, initial_state=pool))
    rounded = token_loop(**step | {"beta": step["beta"].bfloat16().float()}, initial_state=pool)
    with pytest.raises(AssertionError, match=r"(?s)class fp32: pool is.*--precision tensor-core"):
        assay.assert_close("delta.decode", inputs, rounded)


def test_a_conclusive_head_does_not_excuse_one_that_rounding_swamps():
    torch.manual_seed(0)
    q, k, v = functional.normalize(torch.randn(3, 600, 2, 16), dim=-1).bfloat16()
    k[:, 1] = k[0, 1]
    inputs = {"q": q, "k": k, "v": v, "beta": torch.tensor([0.5, 2]).expand(600, 2)}
    o, state = token_loop(**inputs)
    assay.assert_close("delta.prefill", inputs, (o, state), precision="fp32")
    with pytest.raises(AssertionError, match=r"inconclusive.*head 1"):
        assay.assert_close("delta.prefill", inputs, (o, state))
    o[-1, 1, 0] = torch.nan
    with pytest.raises(AssertionError, match="o is not finite"):
        assay.assert_close("delta.prefill", inputs, (o, state))


def test_a_truth_that_is_not_finite_excuses_that_element_only():
    inputs = {"gate": torch.randn(4, 8), "up": torch.randn(4, 8)}
    inputs["up"][1, 2] = torch.inf
    out = functional.silu(inputs["gate"]) * inputs["up"]
    assay.assert_close("ncp.swiglu", inputs, out)
    out[1, 3] += 1
    with pytest.raises(AssertionError, match=r"out\[tokens=1, width=3\]"):
        assay.assert_close("ncp.swiglu", inputs, out)


def test_a_state_need_not_decay_below_fp32s_roundoff():
    def guarded(g=None, **call):
        return token_loop(g=None if g is None else (g + 1e-10).log(), **call)

    families = ["resets", "words-cascade", "strong-decay"]
    report = check(guarded, "delta.prefill", families, conventions={"gate": "linear"})
    assert report.passed, report


def test_a_run_that_the_time_cuts_off_is_no_pass():
    def slow(x, weight):
        time.sleep(0.05)
        return rms_norm(x, weight)

    report = check(slow, seconds=0.3)
    assert report.status == "nothing-judged"
    assert last_line(report).startswith("INCOMPLETE")
    assert check(rms_norm, seconds=3, families="amplitudes").details["families"][0]["passed"] > 6
