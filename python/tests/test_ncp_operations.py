import json
import sys
from functools import partial
from pathlib import Path

import assay
import numpy as np
import pytest
import pytorch_ways
from test_ncp import _one_thread, ncp_operations  # noqa: F401

FEW = ["ordinary", "amplitudes"]


def check(function, op, families=FEW, precision="fp32", **declared):
    return assay.check(
        function, op=f"ncp.{op}", device="cpu", families=families, precision=precision, **declared
    )


def test_the_reference_takes_plain_arrays():
    hidden, predicted = np.zeros((11, 2)), np.array([[1.0, 2], [3, 4]])
    out = assay.reference.run("ncp.inject", hidden=hidden, predicted=predicted, span=4)["out"]
    assert out[:, 0].tolist() == [0, 0, 0, 1, 1, 1, 1, 3, 3, 3, 3]
    short = assay.reference.run("ncp.inject", hidden=hidden[:3], predicted=predicted[:0], span=4)
    assert short["out"].shape == (3, 2)

    pair = {"predicted": predicted, "concepts": predicted, "segments": 2}
    assert assay.reference.run("ncp.concept_loss", **pair)["loss"] == 8
    assert assay.reference.run("ncp.concept_loss", normalization="algorithm", **pair)["loss"] == 4
    packed = assay.reference.run("ncp.concept_loss", span=4, cu_seqlens=[0, 5, 9], **pair)
    assert float(packed["loss"]) == 0
    slopes = assay.reference.run("ncp.concept_loss_backward", d_loss=0.5, **pair)
    assert slopes["d_predicted"].tolist() == [[-2, -2], [0, 0]]


@pytest.mark.parametrize("op", ["inject", "concept_loss", "cross_entropy", "assign"])
def test_the_examples_operations_pass(op):
    report = check(getattr(ncp_operations, op), op, families=[])
    assert report.passed, report


def test_a_wrong_normalisation_is_diagnosed():
    def always_per_segment(normalization, **arguments):
        return ncp_operations.concept_loss(normalization="algorithm", **arguments)

    report = check(always_per_segment, "concept_loss")
    assert "takes normalization as algorithm" in str(report), str(report)


def test_the_example_judges_an_attention_backend_and_writes_its_reports(monkeypatch):
    import ncp_attention

    monkeypatch.setattr(sys, "argv", ["ncp_attention.py", "--kernel", "flash-cpu"])
    monkeypatch.setitem(ncp_attention.USUAL, "tokens", {"min": 1, "max": 130})
    assert ncp_attention.main()
    reports = [
        json.loads(path.read_text())["reports"][0] for path in Path("reports").glob("*.json")
    ]
    assert {report["op"] for report in reports} == {"ncp.attention", "ncp.attention_backward"}


def test_muon_with_an_iteration_too_few_fails():
    declared = {"precision": "narrow-state", "domain": {"dtype": "bf16"}}
    assert not check(partial(pytorch_ways.muon, steps=4), "muon", **declared).passed
