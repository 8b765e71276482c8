import json
import re
import subprocess
import sys
from pathlib import Path

import torch_kernels

ROOT = Path(__file__).parents[2]
KERNEL = "delta-prefill-cpu-chunked"
SMALL = ["--workload", "small", "--repetitions", "8"]


def test_times_a_kernel_and_gates_on_the_file(command):
    assert command("bench", KERNEL, *SMALL, "--json", "old.json", "--commit", "abc").returncode == 0
    document = json.loads(Path("old.json").read_text())
    assert (document["context"]["card"], document["context"]["commit"]) == ("CPU", "abc")
    for run in document["benchmarks"]:
        run["real_time"] *= 20
    Path("new.json").write_text(json.dumps(document))

    slower = command("compare", "old.json", "new.json", "--markdown", "gate.md")
    assert slower.returncode == 1
    assert f"| {KERNEL}/small | " in Path("gate.md").read_text()
    assert "+1900.0%" in slower.stdout
    assert command("compare", "new.json", "old.json").returncode == 0
    assert command("compare", "old.json", "absent.json").returncode == 2


def test_a_wrong_kernel_gets_no_time(command):
    Path("wrong.py").write_text(
        f"import sys; sys.path.insert(0, {str(Path(torch_kernels.__file__).parent)!r})\n"
        "from torch_kernels import token_loop\n"
        "def kernel(g, **rest): return token_loop(**rest)\n"
    )
    run = command("bench", "wrong.py:kernel", "--op", "delta.prefill", *SMALL, "--json", "out.json")
    assert run.returncode == 1
    assert "FAIL: " in run.stdout
    assert not Path("out.json").exists()


def test_a_full_size_workload_is_judged_on_fewer_rows_and_must_be_finished(command):
    Path("norms.py").write_text(
        "import torch\n"
        "def whole(x, weight): return torch.rms_norm(x, weight.shape, weight, 1e-6)\n"
        "def lazy(x, weight):\n"
        "    out = whole(x, weight)\n"
        "    out[8191:] = torch.nan\n"
        "    return out\n"
    )
    flags = ["--op", "ncp.rms_norm", "--repetitions", "1", "--json", "t.json"]
    run = command("bench", "norms.py:whole", "--peer", "norms.py:lazy", *flags)
    assert run.returncode == 0, run.stderr
    assert "us; judged at tokens=128" in run.stdout
    assert "FAIL: at full size, out is not all written and finite" in run.stdout
    (timing,) = json.loads(Path("t.json").read_text())["benchmarks"]
    assert timing["label"] == "judged at tokens=128, and repeated to the full size"


NORMS = """
import itertools, time, torch
calls, cache = itertools.count(1), {}
def honest(x, weight):
    return torch.rms_norm(x.float(), weight.shape, weight.float(), 1e-6).to(x.dtype)
def slow(x, weight): return time.sleep(0.1) or honest(x, weight)
def zeros(x, weight): return honest(x, weight) if next(calls) < 3 else torch.zeros_like(x)
def remembered(key, x, weight):
    if key not in cache:
        cache[key] = honest(x, weight)
    return cache[key]
def by_address(x, weight): return remembered(x.data_ptr(), x, weight)
def by_content(x, weight):
    if (key := tuple(x[0, :8].tolist())) not in cache:
        time.sleep(0.02)
    return remembered(key, x, weight)
"""


def test_a_function_is_judged_while_it_is_timed(command):
    Path("norms.py").write_text(NORMS)
    peers = [f"--peer=norms.py:{name}" for name in ("by_address", "by_content", "honest")]
    run = command("bench", "norms.py:zeros", *peers, "--op", "ncp.rms_norm", *SMALL)
    assert run.returncode == 1, run.stderr
    found = dict(re.findall(r"norms.py:(\w+) +(.*)", run.stdout))
    assert found["zeros"].startswith("FAIL: in the fastest timed call")
    assert found["by_address"].startswith("FAIL: in the fastest timed call")
    assert float(found["by_content"].split()[0]) > 20_000
    assert found["honest"].endswith(" us")


def test_interleaves_two_builds(command):
    Path("norms.py").write_text(NORMS)
    run = command(
        "bench", "norms:slow", "--against", "norms:honest", "--op", "ncp.rms_norm", *SMALL
    )
    assert run.returncode == 1
    assert "SLOWER" in run.stdout


def test_the_page_shows_the_stored_results():
    subprocess.run([sys.executable, ROOT / "bench/chart.py", "--check"], check=True)


def test_keeps_the_finished_workloads_of_a_run_that_is_stopped(command):
    Path("dies.py").write_text(
        f"import os, sys; sys.path.insert(0, {str(Path(torch_kernels.__file__).parent)!r})\n"
        "from torch_kernels import token_loop\n"
        "def kernel(q, **rest):\n"
        "    return token_loop(q=q, **rest) if len(q) <= 1024 else os._exit(9)\n"
    )
    workloads = ["--workload", "small", "--workload", "64k", "--repetitions", "1"]
    run = command(
        "bench", "dies.py:kernel", "--op", "delta.prefill", *workloads, "--json", "t.json"
    )
    assert run.returncode == 9
    (timing,) = json.loads(Path("t.json").read_text())["benchmarks"]
    assert "/small" in timing["name"]
