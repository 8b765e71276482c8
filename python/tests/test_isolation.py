import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

KERNELS = """
import os, time
from pathlib import Path

print("chatter on import")

def aborts(q, **rest):
    print("chatter in a call")
    if len(q) > 1:
        os.abort()
    raise NotImplementedError

def sleeps(**arguments):
    Path("draft").write_text(str(os.getpid()))
    Path("draft").rename("worker-id")
    time.sleep(600)

def declines(**arguments):
    print("chatter in a call")
    raise NotImplementedError(f"in process {os.getpid()}")
"""
FLAGS = ["--op", "delta.prefill", "--family", "tails", "--json", "report.json"]


@pytest.fixture(autouse=True)
def _with_kernels(_in_scratch_folder):
    Path("mishaps.py").write_text(KERNELS)


def report():
    return json.loads(Path("report.json").read_text())["reports"][0]


def start(*words):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [sys.executable, "-m", "assay", *words], start_new_session=True, **pipes
    )


def test_an_abort_is_a_shrunk_finding_and_prints_stay_out_of_the_report(command):
    # Each abort costs an import of PyTorch, so the domain leaves little to shrink.
    domain = {"dtype": "bf16", "key_dim": 4, "value_dim": 4, "key_heads": 1, "group": 1}
    domain |= dict.fromkeys(["packed", "gate", "initial_state", "l2norm"], False)
    domain |= {"beta_type": "fp32", "index_type": "int32", "layout_of": "all"}
    declaration = json.dumps({"domain": domain, "variants": 1})
    run = command("check", "mishaps.py:aborts", *FLAGS, "--declaration", declaration)
    assert run.returncode == 1, run.stderr
    (failure,) = report()["failures"]
    assert failure["check"] == "crash"
    assert "SIGABRT" in failure["summary"]
    assert failure["smallest_case"].startswith("1 sequence of 2 tokens")
    assert "chatter" not in run.stdout
    assert "chatter in a call" in run.stderr


@pytest.mark.parametrize(("name", "number"), [("check", signal.SIGINT), ("fuzz", signal.SIGTERM)])
def test_an_interruption_leaves_a_whole_report_and_no_worker(name, number):
    with start(name, "mishaps.py:sleeps", *FLAGS) as process:
        while not Path("worker-id").exists():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.05)
        os.killpg(process.pid, number)
        output, _ = process.communicate(timeout=60)
    assert process.returncode == 3
    assert "INCOMPLETE" in output
    assert (report()["complete"], report()["failures"]) == (False, [])
    assert not Path("/proc", Path("worker-id").read_text()).exists()


def test_in_process_starts_no_worker():
    with start("check", "mishaps.py:declines", *FLAGS, "--in-process") as process:
        output, _ = process.communicate()
    assert f"in process {process.pid}" in output
    assert "chatter" not in output
