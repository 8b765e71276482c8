"""Options that a kernel gets only if its domain, or its signature, asks for them."""

import json

import assay
import pytest
import pytorch_ways
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch.nn import functional
from torch_kernels import token_loop

SMALL = {"key_dim": 16, "value_dim": 16, "tokens": {"min": 1, "max": 200}}


def test_a_function_that_lacks_them_never_sees_them():
    def loss(logits, labels, ahead, cu_seqlens=None):
        options = {"reduction": "mean", "label_smoothing": 0.0, "softcap": 0.0}
        return pytorch_ways.loss_with_options(
            logits.float(), labels, ahead, cu_seqlens=cu_seqlens, **options
        )

    assert assay.check(loss, op="ncp.cross_entropy", families="ordinary", strict=True)


@pytest.mark.parametrize("lost", [{"label_smoothing": 0.0}, {"softcap": 0.0}])
def test_a_parameter_asks_for_its_option(lost):
    def loss(logits, labels, ahead, reduction, label_smoothing, softcap, cu_seqlens=None):
        options = {"reduction": reduction, "label_smoothing": label_smoothing, "softcap": softcap}
        return pytorch_ways.loss_with_options(
            logits.float(), labels, ahead, cu_seqlens=cu_seqlens, **options | lost
        )

    report = assay.check(loss, op="ncp.cross_entropy", families="ordinary")
    assert f"takes {next(iter(lost))} as 0" in str(report), str(report)


def test_the_first_rows_upstream_gradient_does_not_serve_the_others():
    backward, declared = pytorch_ways.ncp_ways()["cross_entropy_backward-options"]

    def faulty(d_loss, **call):
        return backward(d_loss=d_loss.flatten()[:1].expand(d_loss.shape or 1).squeeze(0), **call)

    domain = declared["domain"] | {"reduction": "none", "tokens": {"min": 2}}
    report = assay.check(faulty, op=declared["op"], domain=domain, families="ordinary")
    assert [failure.tensor for failure in report.failures] == ["d_logits"]


def test_tiled_heads_are_not_grouped_ones():
    def tiled(q, k, v, **rest):
        group = q.shape[1] // k.shape[1]
        kernel, _ = pytorch_ways.ncp_ways()["attention-math"]
        return kernel(q, k.repeat(1, group, 1), v.repeat(1, group, 1), **rest)

    assert assay.check(tiled, op="ncp.attention", families="ordinary")
    assert not assay.check(tiled, op="ncp.attention", families="ordinary", domain={"group": [1, 2]})


def test_raw_gates():
    def kernel(softplus):
        def run(q, k, v, beta, g=None, A_log=None, dt_bias=None, **rest):
            if A_log is not None:
                g = -A_log.exp() * softplus(g + dt_bias)
            return token_loop(q, k, v, beta, g=g, **rest)

        return run

    declared = {"op": "delta.prefill", "domain": SMALL, "families": ["ordinary", "raw-gates"]}
    report = assay.check(kernel(functional.softplus), strict=True, **declared)
    assert report, str(report)
    report = assay.check(kernel(lambda x: torch.log(1 + x.exp())), **declared)
    assert [failure.family for failure in report.failures] == ["raw-gates"]


def test_a_case_saved_without_a_knob_is_still_shrunk():
    def halved(**call):
        o, state = token_loop(**call)
        return o / 2, state

    declared = {"op": "delta.prefill", "domain": SMALL}
    path = assay.check(halved, families="ordinary", **declared).failures[0].file
    with safe_open(path, "pt") as file:
        metadata = file.metadata()
    contents = json.loads(metadata["contents"]) | {"generated": True}
    del contents["knobs"]["raw_gates"], contents["knobs"]["spare_rows"]
    save_file(load_file(path), "old.safetensors", metadata | {"contents": json.dumps(contents)})
    assert assay.check(halved, inputs="old.safetensors", **declared).status == "failed"


def test_spare_rows_hold_nan_and_may_be_left_unwritten():
    def kernel(leak):
        def run(q, k, v, beta, cu_seqlens, g=None, **rest):
            used, updates = int(cu_seqlens[-1]), len(k) // len(q)
            rows = [x[: used * updates] for x in (k, v, beta)]
            gates = None if g is None else g[:used]
            o, state = token_loop(q[:used], *rows, g=gates, cu_seqlens=cu_seqlens, **rest)
            # Masking by a product, as a tile past the end might.
            state = state + 0 * v[-1].sum() if leak else state
            return torch.cat([o, o.new_empty(len(q) - used, *o.shape[1:])]), state

        return run

    declared = {"op": "delta.prefill", "families": "spare-rows"}
    assert assay.check(kernel(False), domain=SMALL, **declared).status == "nothing-judged"
    asked = SMALL | {"spare_rows": [False, True]}
    report = assay.check(kernel(False), domain=asked, strict=True, **declared)
    assert report, str(report)
    assert assay.check(kernel(True), domain=asked, **declared).status == "failed"
