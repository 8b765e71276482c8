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
    assert len(reports()) > 25
    assert reports()[-1]["status"] == "nothing-judged"


def test_kernels_share_the_time_that_their_first_rounds_leave(command):
    words = "check --device cpu --op delta.prefill --family options --json report.json"
    small = "--domain key_dim=8 --domain value_dim=8"
    assert command(*words.split(), *small.split()).returncode == 0
    one_round = [report["families"][0]["passed"] for report in reports()]
    assert command(*words.split(), *small.split(), "--time", "4s").returncode == 0
    assert len(reports()) == len(one_round) > 1
    for report, cases in zip(reports(), one_round, strict=True):
        assert report["families"][0]["passed"] > cases
    assert sum(report["seconds"] for report in reports()) < 6
