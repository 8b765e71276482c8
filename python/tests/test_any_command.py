"""--reference and --example on the command line, and the candidates of triton.autotune."""

import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import assay
import pytest
import torch

PROBLEM = """
import torch

class Model(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.linear = torch.nn.Linear(width, width)

    def forward(self, x):
        return self.linear(x.relu())

def get_inputs():
    return [torch.rand(4, 16)]

def get_init_inputs():
    return [16]
"""

ANSWER = """
import torch

class ModelNew(torch.nn.Linear):
    def __init__(self, width):
        super().__init__(width, width)

class Mended(ModelNew):
    def forward(self, x):
        return super().forward(x.clamp(min=0))
"""

TUNED = """
import assay, torch, triton
import triton.language as tl

def tuned(*blocks, **more):
    @triton.autotune([triton.Config({"BLOCK": block}) for block in blocks], key=["n"], **more)
    @triton.jit
    def add(x, y, n, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(x + at, tl.load(x + at, at < n) + tl.load(y + at, at < n), at < n)

    def kernel(x, y):
        add[(triton.cdiv(len(x), 64),)](x, y, len(x))  # Too few blocks, if they are shorter.

    return kernel

def plain(x, y):
    x += y

restoring = {"restore_value": ["x"]}
for kernel in tuned(64, 128, **restoring), tuned(64, 32, **restoring), tuned(64, 128):
    example = torch.randn(100), torch.randn(100)
    print(assay.check(kernel, reference=plain, example=example, families="tails"), end="\\f")
"""


def test_kernelbenchs_form_fails_replays_and_is_timed_beside_its_reference(command):
    Path("problem.py").write_text(PROBLEM)
    Path("answer.py").write_text(ANSWER)
    flags = ["--reference", "problem.py:Model", "--device", "cpu"]
    failed = command("check", "answer.py:ModelNew", *flags, "--family", "ordinary")
    assert failed.returncode == 1, failed.stdout + failed.stderr
    assert 'declare kinds={"x": [0, 1]}' in failed.stdout
    (line,) = [line for line in failed.stdout.splitlines() if "assay replay" in line]
    assert command(*shlex.split(line)[1:], "--in-process").returncode == 1
    timed = command("bench", "answer.py:Mended", *flags, "--repetitions", 2)
    assert timed.returncode == 0, timed.stdout + timed.stderr
    labels = [line.split()[1] for line in timed.stdout.splitlines() if line.startswith("example")]
    assert labels == ["answer.py:Mended", "reference"]


def test_a_failure_gets_a_script_that_needs_no_assay():
    source = "def kernel(x, power):\n    return {'y': x * x.detach() ** (power - 1)}\n"
    Path("mine.py").write_text(source)
    example = torch.randn(4, 8, requires_grad=True), 2
    report = assay.check(
        "mine.py:kernel", reference=lambda x, n: {"y": x**n}, example=example, families="example"
    )
    (script,) = Path("failures").glob("*.py")
    assert report.failures[0].tensor == "d_x"
    with pytest.raises(AssertionError, match="d_x is off"):
        runpy.run_path(str(script), run_name="__main__")
    del sys.modules["mine"]


def test_each_candidate_of_a_tuner_is_judged_and_a_failing_one_is_named(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    Path("tuned.py").write_text(TUNED)
    run = subprocess.run([sys.executable, "tuned.py"], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    right, short_block, repeated, _ = run.stdout.split("\f")
    assert "PASSED" in right
    assert "2 candidates of triton.autotune" in right
    assert "add with BLOCK=32" in short_block
    assert "every candidate in turn" in repeated
