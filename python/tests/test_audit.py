"""The presets for other projects' losses and for FlashInfer, and what docs/audit.md says."""

import json
import re
import runpy
from pathlib import Path

import assay
import pytest
import torch
from torch.nn.functional import cross_entropy
from torch_kernels import token_loop

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def quantizer():
    return pytest.importorskip("vector_quantize_pytorch").VectorQuantize


@pytest.mark.parametrize("op", ["ncp.cross_entropy", "ncp.cross_entropy_backward"])
@pytest.mark.parametrize("seed", range(3))
def test_pytorchs_cross_entropy_passes(op, seed):
    report = assay.check(cross_entropy, like="pytorch", op=op, seed=seed)
    assert report.passed, report


def test_no_class_excuses_a_sum_that_overflows():
    inputs = {"logits": torch.zeros(1, 66000).half(), "labels": torch.tensor([0])}
    given = inputs | {"ahead": 0}
    right = cross_entropy(inputs["logits"].float(), inputs["labels"]).half()
    assay.assert_close("ncp.cross_entropy", given, right, like="pytorch")
    with pytest.raises(AssertionError, match="loss is not finite"):
        assay.assert_close(
            "ncp.cross_entropy", given, cross_entropy(*inputs.values()), like="pytorch"
        )


@pytest.mark.parametrize("op", ["ncp.cross_entropy", "ncp.cross_entropy_backward"])
def test_a_mean_that_counts_ignored_labels_fails(op):
    def over_all_rows(logits, targets):
        return cross_entropy(logits, targets, reduction="none").mean()

    assert assay.check(over_all_rows, like="pytorch", op=op, families="ignored").failures


def like_flashinfer(
    q, k, v, g, beta, scale, initial_state, output_final_state, cu_seqlens, use_qk_l2norm_in_kernel,
    output_state=None,
):  # fmt: skip
    """Stands in for it, with the checks that it makes."""
    assert (q.ndim, beta.dtype, cu_seqlens.dtype) == (3, torch.float32, torch.int64)
    assert output_final_state
    g = None if g is None else g.log()
    state = None if initial_state is None else initial_state.mT
    o, state = token_loop(q, k, v, beta, g, state, cu_seqlens, scale, use_qk_l2norm_in_kernel)
    return o, state.mT


@pytest.mark.parametrize("like", ["flashinfer", "auto"])
def test_like_flashinfer_a_function_gets_linear_gates_and_transposed_states(like):
    small = {"domain": {"lengths": {"max": 5}}, "families": "options", "device": "cpu"}
    report = assay.check(like_flashinfer, like=like, **small)
    assert report.passed, report
    with pytest.raises(assay.InputError, match="unknown preset 'flashinfer'"):
        assay.check(like_flashinfer, like="flashinfer", op="delta.backward")


def test_auto_knows_the_signatures(quantizer):
    for function, op in [(cross_entropy, "ncp.cross_entropy"), (quantizer, "ncp.assign")]:
        report = assay.check(function, like="auto", families="ordinary")
        assert report.passed, report
        assert report.details["op"] == op


def test_a_preset_of_another_operation_is_refused():
    with pytest.raises(assay.InputError, match=r"ncp\.pool has no presets"):
        assay.check(cross_entropy, like="pytorch", op="ncp.pool")


class OverwritesItsLogits(torch.autograd.Function):
    """Stands in for Liger, which needs a GPU."""

    @staticmethod
    def forward(context, logits, targets):
        counted = (targets != -100)[:, None]
        count = counted.sum().clamp(min=1)
        loss = cross_entropy(logits.float(), targets, reduction="sum") / count
        if context.needs_input_grad[0]:
            is_target = torch.arange(logits.shape[1]) == targets[:, None]
            slopes = (logits.float().softmax(1) - is_target.float()) * counted / count
            context.slopes = logits.data.copy_(slopes)
        return loss.to(logits.dtype)

    @staticmethod
    def backward(context, d_loss):
        return context.slopes * d_loss, None


@pytest.mark.parametrize("op", ["ncp.cross_entropy", "ncp.cross_entropy_backward"])
def test_like_liger_a_function_may_write_its_gradient_over_the_logits(op):
    layouts = set()

    def loss(logits, targets):
        layouts.add(logits.is_contiguous())
        return OverwritesItsLogits.apply(logits, targets)

    families = ["ordinary", "packed", "ignored", "views"]
    report = assay.check(loss, like="liger", op=op, device="cpu", families=families)
    assert report.passed, report
    assert layouts == {True, False}
    if op.endswith("backward"):
        report = assay.check(loss, like="pytorch", op=op, families="ordinary")
        assert "changed its input logits" in report.failures[0].summary


@pytest.mark.parametrize("op", ["ncp.head_loss", "ncp.head_loss_backward"])
def test_like_liger_fused_a_function_gets_the_head(op):
    def loss(hidden, weight, targets):
        return OverwritesItsLogits.apply(hidden @ weight.T, targets)

    report = assay.check(loss, like="liger-fused", op=op, device="cpu")
    assert report.passed, report


def test_vector_quantize_assigns_wrongly_under_an_offset_only(quantizer):
    report = assay.check(quantizer, like="vector-quantize")
    assert [failure.family for failure in report.failures] == ["offset"], report


@pytest.mark.parametrize("op", ["ncp.vq_loss", "ncp.vq_loss_backward"])
def test_vector_quantizes_loss_passes(quantizer, op):
    report = assay.check(quantizer, like="vector-quantize", op=op)
    assert report.passed, report


@pytest.mark.parametrize("project", ["transformers", "pytorch", "vector_quantize"])
def test_the_findings_hold_without_assay(project, request):
    if project == "vector_quantize":
        request.getfixturevalue("quantizer")
    runpy.run_path(str(DOCS.parent / f"audit/{project}_findings.py"))


def cells_of(report):
    """Class, verdict, cases, budgets and error, as the page gives them."""
    passed = [family for family in report["families"] if not family["failed"]]
    failed = len(report["families"]) - len(passed)
    budgets = max(family["worst_budgets"] for family in passed)
    percent = 100 * max(family["relative_error"] for family in passed)
    return [
        f"`{report['strictest_precision'] or report['precision']}`",
        f"fails {failed} {'family' if failed == 1 else 'families'}" if failed else "passes",
        str(sum(family["passed"] + family["failed"] for family in report["families"])),
        f"{budgets:.1f}" if budgets else "–",
        f"{percent:.{0 if percent >= 10 else 2 if percent >= 0.01 else 4}f}%" if percent else "–",
    ]


def test_the_pages_figures_are_the_stored_reports():
    page = (DOCS / "audit.md").read_text()
    rows = [line for line in page.splitlines() if re.search(r"\| (passes|fails)", line)]
    assert rows
    for row in rows:
        (path,) = re.findall(r"\]\((\.\./bench/results/.*?)\)", row)
        (report,) = json.loads((DOCS / path).read_text())["reports"]
        device, *cells = (cell.strip() for cell in row.split("|")[-8:-2])
        assert device in report["device"], row
        assert cells == cells_of(report), row
