"""No output overwrites an input."""

import json
import os
import runpy
from pathlib import Path

import assay
import numpy as np
import pytest
import safetensors.numpy

KERNEL = "delta-prefill-cpu-recurrent"
FUNCTION = "--op delta.prefill --arrays numpy"
STORED = f"corpus/delta.prefill/{KERNEL}/failed-a.safetensors"


def contents():
    files = [x for x in Path().rglob("*") if x.is_file() and x.suffix != ".pyc"]
    return {path: path.read_bytes() for path in files}


@pytest.fixture(autouse=True)
def _inputs_stay_as_they_are(_in_scratch_folder):
    arrays = {name: np.full((3, 1, 4), 0.25, np.float32) for name in "qkv"}
    arrays["beta"] = np.ones((3, 1), np.float32)
    Path(STORED).parent.mkdir(parents=True)
    for path in ("in", STORED):
        safetensors.numpy.save_file(arrays, path)
    np.savez("in.npz", **arrays)
    Path("soft").symlink_to("in")
    os.link("in.npz", "hard")
    Path("a.json").write_text("{}")
    Path("helper.py").write_text("def run(**arguments): raise SystemExit(9)")
    Path("mine.py").write_text("from helper import run")
    before = contents()
    yield
    assert {path: data for path, data in contents().items() if path in before} == before


@pytest.mark.parametrize(
    "words",
    [
        f"check {KERNEL} --inputs in --json in",
        f"check {KERNEL} --inputs in.npz --html in.npz",
        f"check {KERNEL} --declaration a.json --junit ./a.json",
        f"check mine.py:run {FUNCTION} --markdown mine.py",
        f"check mine:run {FUNCTION} --json helper.py",
        f"replay soft {KERNEL} --json in",
        f"fuzz {KERNEL} --count 1 --json {STORED}",
        f"probe mine:run {FUNCTION} -o mine.py",
        f"bench {KERNEL} --workload small --declaration a.json --json a.json",
        f"golden verify {KERNEL} --declaration a.json --json a.json",
        "reference delta.prefill in.npz -o hard",
        "compare a.json in --markdown soft",
        "merge a.json --json a.json",
        "drift in.npz --json in.npz",
        "calibrate in.npz --output hard",
    ],
)
def test_a_command_refuses_to_write_to_an_input(command, words):
    run = command(*words.split())
    assert (run.returncode, run.stdout) == (2, "")
    assert f"{words.split()[-1]} is an input" in run.stderr


@pytest.mark.parametrize(
    "words",
    [
        f"check {KERNEL} --json in --html soft",
        f"check {KERNEL} --json out --failures out/",
        f"bench {KERNEL} --json out --markdown ./out",
        "drift in --json out/drift-by-token.svg --plots out",
    ],
)
def test_a_command_refuses_one_path_for_two_outputs(command, words):
    run = command(*words.split())
    assert (run.returncode, run.stdout) == (2, "")
    assert "is named for two outputs" in run.stderr


def test_a_function_refuses_to_write_to_an_input():
    with pytest.raises(assay.InputError, match="hard is an input"):
        assay.check(KERNEL, inputs="in.npz", html="hard")
    function = runpy.run_path("helper.py")["run"]
    with pytest.raises(assay.InputError, match=r"helper\.py is an input"):
        assay.check(function, op="delta.prefill", arrays="numpy", junit="helper.py")


def test_a_report_is_written_through_a_link(command):
    Path("latest.json").symlink_to("runs/1.json")
    assert command("check", KERNEL, "--inputs", "in", "--json", "latest.json").returncode == 0
    assert Path("latest.json").is_symlink()
    assert json.loads(Path("runs/1.json").read_text())["status"] == "passed"
