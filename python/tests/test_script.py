"""The script beside a saved case fails while the fault is there, and needs nothing of assay."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import assay
import faulty_kernels
import pytest
import torch
from numpy_kernels import DECLARATION

SWIGLU = {"op": "ncp.swiglu", "families": "ordinary"}
PLAIN = {
    "reference": faulty_kernels.plain,
    "example": lambda: (torch.randn(3, 8).requires_grad_(), [*torch.randn(2, 8)], torch.randn(5)),
    "families": "ordinary",
}
CASES = {
    "halves_a_gradient": PLAIN,
    "counts_twice": PLAIN,
    "ignores_strides": SWIGLU | {"families": "views"},
    "scales_a_column": SWIGLU,
    "returns_fp64": SWIGLU,
    "changes_its_input": SWIGLU,
    "raises": SWIGLU,
    "drops_d_beta": {
        "op": "delta.backward",
        "like": "transformers",
        "families": "tails",
        "domain": {"tokens": {"min": 1, "max": 3}},
    },
}


def run_without_assay(script):
    Path(script).with_name("assay.py").write_text("import os; os._exit(9)")
    return subprocess.run([sys.executable, "-B", script], capture_output=True, text=True)


@pytest.mark.parametrize("name", CASES)
def test_it_fails_until_the_kernel_is_mended(name, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (failure,) = assay.check(getattr(faulty_kernels, name), **CASES[name]).failures
    with pytest.raises(RuntimeError if name == "raises" else AssertionError):
        runpy.run_path(failure.script, run_name="__main__")
    monkeypatch.setattr(faulty_kernels, "MENDED", True)
    runpy.run_path(failure.script, run_name="__main__")
    assert not Path("taken").exists()


def test_the_commands_script_runs_where_assay_cannot_be_imported(command):
    source = Path(__file__).with_name("numpy_kernels.py").read_text()
    Path("mine.py").write_text(source)
    flags = ["--declaration", json.dumps(DECLARATION), "--family", "slow-decay"]
    report = command("check", "mine.py:slips_after_a_chunk", *flags).stdout
    (script,) = [line.split()[1] for line in report.splitlines() if line.startswith("    python ")]
    assert run_without_assay(script).returncode == 1
    Path("mine.py").write_text(source.replace("g[64:65, -1] = 0", "pass"))
    assert run_without_assay(script).returncode == 0


def test_it_runs_a_main_program_only_as_far_as_its_check():
    source = (
        "import assay, numpy\n"
        "def kernel(gate, up):\n"
        "    return (gate.astype('f') / (2 + numpy.exp(-gate.astype('f'))) * up).astype(up.dtype)\n"
        "report = assay.check(kernel, op='ncp.swiglu', arrays='numpy', families='ordinary')\n"
        "print(report.failures[0].script)\n"
    )
    Path("main.py").write_text(source)
    script = subprocess.check_output([sys.executable, "main.py"], text=True).strip()
    assert "is off by" in run_without_assay(script).stderr
    Path("main.py").write_text(source.replace("(2 +", "(1 +"))
    assert run_without_assay(script).returncode == 0


def test_there_is_none_for_a_failure_that_one_call_cannot_show():
    buffers = {}

    def reuses_its_result(gate, up):
        out = faulty_kernels.returns_fp64(gate, up).to(up.dtype)
        return buffers.setdefault((out.shape, out.dtype), out).copy_(out)

    (failure,) = assay.check(reuses_its_result, **SWIGLU).failures
    assert failure.file
    assert failure.script == ""
