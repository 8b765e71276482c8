"""--time is for the whole command."""

import json
import time
from pathlib import Path

import pytest


def reports():
    return json.loads(Path("report.json").read_text())["reports"]


@pytest.mark.parametrize("name", ["check", "fuzz"])
def test_kernels_that_the_time_does_not_reach_are_not_judged(command, name):
    start = time.monotonic()
    run = command(name, "--device", "cpu", "--time", "2s", "--json", "report.json")
    assert time.monotonic() - start < 25
    assert run.returncode == 3, run.stdout
    assert len(reports()) == 10
    assert reports()[-1]["status"] == "nothing-judged"


def test_kernels_share_the_time_that_their_first_rounds_leave(command):
    words = "check --device cpu --op delta.prefill --family ordinary --json report.json"
    words += " --domain key_dim=8 --domain value_dim=8 --domain key_heads=1"
    assert command(*words.split()).returncode == 0
    first = reports()
    seconds = 1 + 6 * sum(report["seconds"] for report in first)
    assert command(*words.split(), "--time", seconds).returncode == 0
    assert len(reports()) == len(first) > 1
    for short, long in zip(first, reports(), strict=True):
        assert long["families"][0]["passed"] > short["families"][0]["passed"]
    assert sum(report["seconds"] for report in reports()) < 1.3 * seconds
