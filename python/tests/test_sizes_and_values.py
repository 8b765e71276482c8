"""Kernels that are right on small, tame inputs, and wrong on a real model's."""

import assay
import pytest
import torch
from pytorch_ways import gradients, plain
from torch.nn import functional
from torch_kernels import token_loop


def rms_norm(x, weight, epsilon=1e-6):
    return functional.rms_norm(x.float(), weight.shape, weight.float(), epsilon).to(x.dtype)


def indexes_classes_in_16_bits(logits, labels, **call):
    return plain.cross_entropy(logits, torch.where(labels < 0, labels, labels % 65536), **call)


def launches_65535_rows(gate, up):
    out = plain.swiglu(gate, up)
    out[65535:] = 0
    return out


def normalises_each_8192_columns(x, weight):
    parts = zip(x.split(8192, 1), weight.split(8192), strict=True)
    return torch.cat([rms_norm(*part) for part in parts], 1)


def counts_rows_in_16_bits(x, weight, d_out):
    found = gradients(rms_norm)(x=x, weight=weight, d_out=d_out)
    rows = len(x) % 65536
    last = gradients(rms_norm)(x=x[:rows].detach(), weight=weight, d_out=d_out[:rows])
    return found["d_x"], last["d_weight"]


def rotates_by_a_table_of_32768(x, cu_seqlens=None, **call):
    if len(x) > 32768:
        cu_seqlens = torch.tensor([0, 32768, len(x)])
    return plain.norm_rope(x, cu_seqlens=cu_seqlens, **call)


def keeps_256_keys(window, **call):
    return plain.attention(window=min(window or 256, 256), **call)


def maps_8_key_heads(q, k, **call):
    heads = torch.arange(q.shape[1]) % 8
    return token_loop(q[:, heads], k[:, heads], **call)


def pads_heads_to_32_channels(q, k, **call):
    kept = torch.arange(q.shape[2]) < max(32, q.shape[2] // 32 * 32)
    return token_loop(q * kept, k, **call)


def takes_exp_of_a_negative_gate(gate, up):
    decayed = (-gate.float()).exp()
    return (gate * (1 - decayed / (1 + decayed)) * up).to(up.dtype)


def squares_in_its_input_type(x, weight):
    if (x * x).isinf().any():
        return torch.zeros_like(x)
    return rms_norm(x, weight)


def starts_its_running_maximum_at_minus_infinity(logits, **call):
    first = logits[:, :64].float()
    return plain.cross_entropy(logits, **call) + 0 * (first - first.amax(1, True)).exp().sum()


@pytest.mark.parametrize(
    ("kernel", "op", "family", "declared"),
    [
        (indexes_classes_in_16_bits, "ncp.cross_entropy", "stretch-vocabulary", {}),
        (launches_65535_rows, "ncp.swiglu", "stretch-tokens", {}),
        (normalises_each_8192_columns, "ncp.rms_norm", "stretch-width", {}),
        (counts_rows_in_16_bits, "ncp.rms_norm_backward", "stretch-tokens", {}),
        (rotates_by_a_table_of_32768, "ncp.norm_rope", "stretch-tokens", {}),
        (keeps_256_keys, "ncp.attention", "stretch-window", {"domain": {"window": {"max": 400}}}),
        (maps_8_key_heads, "delta.prefill", "stretch-value-heads", {}),
        (maps_8_key_heads, "delta.prefill", "tails", {"variants": 4, "domain": {"packed": False}}),
        (pads_heads_to_32_channels, "delta.prefill", "ordinary", {"variants": 4}),
        (takes_exp_of_a_negative_gate, "ncp.swiglu", "overflow", {}),
        (squares_in_its_input_type, "ncp.rms_norm", "outliers", {}),
        (starts_its_running_maximum_at_minus_infinity, "ncp.cross_entropy", "masked", {}),
    ],
)
def test_a_family_of_the_default_check_catches_it(kernel, op, family, declared):
    report = assay.check(kernel, op=op, families=family, failures=None, **declared)
    assert report.status == "failed", report
    assert report.failures[0].check == "verdict", report


@pytest.mark.parametrize(
    ("kernel", "op", "name", "size"),
    [
        (plain.cross_entropy, "ncp.cross_entropy", "tokens", 1024),
        (token_loop, "delta.prefill", "value_heads", 32),
        (token_loop, "delta.prefill", "sequences", 7),
    ],
)
def test_a_pinned_size_is_judged(kernel, op, name, size):
    report = assay.check(
        kernel, op=op, families="no-decay" if "delta" in op else "ordinary", domain={name: size}
    )
    assert report.passed, report
    assert report.details["extent"]["largest"][name] == size


def test_a_narrow_range_is_not_taken_for_its_smallest_size():
    report = assay.check(
        token_loop, op="delta.prefill", families="no-decay", domain={"tokens": {"max": 3}}
    )
    assert report.details["extent"]["largest"]["tokens"] == 3


def test_the_ends_of_a_declared_range_are_tried():
    widths = set()

    def kernel(x, weight):
        widths.add(len(weight))
        return rms_norm(x, weight)

    domain = {"width": {"min": 5, "max": 20000, "multiple_of": 5}}
    assert assay.check(kernel, op="ncp.rms_norm", families="stretch-width", domain=domain)
    assert widths >= {5, 8190, 11005, 14335, 20000}


def test_a_window_of_0_may_be_declared():
    assert assay.check(plain.attention, op="ncp.attention", families="packed", domain={"window": 0})


@pytest.mark.parametrize(
    ("kernel", "conventions", "flag"),
    [
        (lambda x, weight: rms_norm(x, weight, 1e-5), {"epsilon": 1e-5}, "epsilon=1e-05"),
        (lambda x, weight: rms_norm(x, 1 + weight.float()), {"gain": "1+w"}, "gain=1+w"),
    ],
)
def test_a_norms_conventions_are_found_and_can_be_declared(kernel, conventions, flag):
    declared = {"op": "ncp.rms_norm", "families": ["ordinary", "amplitudes"]}
    assert f"passes with --convention {flag}" in str(assay.check(kernel, **declared))
    assert assay.check(kernel, conventions=conventions, **declared)
