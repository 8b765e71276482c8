"""The presets for NCP's operations, and what docs/audit.md says."""

import runpy
from pathlib import Path

import assay
import pytest
import torch
from torch.nn.functional import cross_entropy

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def quantizer():
    return pytest.importorskip("vector_quantize_pytorch").VectorQuantize


@pytest.mark.parametrize("op", ["ncp.cross_entropy", "ncp.cross_entropy_backward"])
@pytest.mark.parametrize("seed", range(3))
def test_pytorchs_cross_entropy_passes(op, seed):
    report = assay.check(cross_entropy, like="pytorch", op=op, seed=seed)
    assert report.passed, report


@pytest.mark.parametrize("op", ["ncp.cross_entropy", "ncp.cross_entropy_backward"])
def test_a_mean_that_counts_ignored_labels_fails(op):
    def over_all_rows(logits, targets):
        return cross_entropy(logits, targets, reduction="none").mean()

    assert assay.check(over_all_rows, like="pytorch", op=op, families="ignored").failures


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
    runpy.run_path(DOCS / f"examples/{project}_findings.py")
