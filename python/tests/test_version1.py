"""The first release wrote the files in version1/. Every later one must open them whole."""

import json
from pathlib import Path

import pytest
from safetensors.torch import load_file

OLD = Path(__file__).with_name("version1")


@pytest.mark.parametrize("name", ["case", "capture", "golden"])
def test_inputs_replay(command, name):
    run = command("replay", OLD / f"{name}.safetensors", "delta-prefill-cpu-recurrent")
    assert run.returncode == 0, run.stdout + run.stderr


def test_a_case_has_the_same_outputs(command):
    command("reference", "delta.prefill", OLD / "case.safetensors", "-o", "now.safetensors")
    now, then = load_file("now.safetensors"), load_file(OLD / "outputs.safetensors")
    assert now.keys() == then.keys()
    assert all(now[name].allclose(x, rtol=1e-12) for name, x in then.items())


def test_a_capture_and_its_head_choice_give_the_same_drift(command):
    words = [OLD / "capture.safetensors", "--heads", OLD / "heads.json", "--scheme", "pace-4-8"]
    assert command("drift", *words, "--json", "now.json", "--plots", "").returncode == 0
    (now,), (then,) = (
        json.loads(file.read_text())["schemes"] for file in (Path("now.json"), OLD / "drift.json")
    )
    assert now["bits"] == then["bits"]
    assert now["drift"] == pytest.approx(then["drift"], rel=1e-3)


def test_shards_merge(command):
    run = command("merge", OLD / "shard-1.json", OLD / "shard-2.json")
    assert run.returncode == 0, run.stderr
    assert "PASSED delta-prefill-cpu-chunked: 7 cases" in run.stdout


def test_timings_compare(command):
    run = command("compare", OLD / "timings.json", OLD / "timings.json")
    assert run.returncode == 0, run.stdout + run.stderr
    assert "pace-prefill/" in run.stdout
