"""The script beside a saved case fails while the fault is there, and needs nothing of assay."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import assay
import faulty_kernels
import pytest
from numpy_kernels import DECLARATION

SWIGLU = {"op": "ncp.swiglu", "families": "ordinary"}
CASES = {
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
    Path("failures/assay.py").write_text("raise SystemExit(9)")

    def status():
        return subprocess.run([sys.executable, "-B", script], capture_output=True).returncode

    assert status() == 1
    Path("mine.py").write_text(source.replace("g[64:65, -1] = 0", "pass"))
    assert status() == 0


def test_there_is_none_for_a_failure_that_one_call_cannot_show():
    buffers = {}

    def reuses_its_result(gate, up):
        out = faulty_kernels.returns_fp64(gate, up).to(up.dtype)
        return buffers.setdefault((out.shape, out.dtype), out).copy_(out)

    (failure,) = assay.check(reuses_its_result, **SWIGLU).failures
    assert failure.file
    assert failure.script == ""
