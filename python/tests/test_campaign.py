import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples/campaign"
CASES = 12


@pytest.fixture(autouse=True)
def _with_assay_on_the_path(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


def assert_whole_campaign(path):
    (report,) = json.loads(Path(path).read_text())["reports"]
    assert report["status"] == "passed"
    assert report["campaign"]["shards"] == [1, 2, 3, 4]
    assert report["campaign"]["drawn"] + report["campaign"]["climbed"] == CASES


def test_the_ctest_example_runs():
    subprocess.run(["cmake", "-S", EXAMPLES, "-B", ".", f"-DCASES={CASES}"], check=True)
    subprocess.run(["ctest", "-j", "4", "--output-on-failure"], check=True)
    assert_whole_campaign("campaign.json")


def test_the_xdist_example_runs(monkeypatch):
    monkeypatch.setenv("FLAGS", f"--count {CASES}")
    words = ["-m", "pytest", "-n", "2", "-p", "no:cacheprovider", EXAMPLES]
    subprocess.run([sys.executable, *words], check=True)
    assert_whole_campaign("campaign.json")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("fuzz --shard 0/4", "--shard takes I/N"),
        ("fuzz --count many", "--count"),
        ("fuzz --timeout never", "'never' is no duration"),
        ("fuzz delta-prefill-cpu-chunked --corpus text/corpus", "cannot write text/corpus"),
        ("merge", "merge needs the reports"),
        ("merge absent.json", "cannot read absent.json"),
        ("merge text", "text"),
        ("worker", "not by hand"),
    ],
)
def test_bad_input_exits_2_with_the_cause(command, words, cause):
    Path("text").write_text("no report")
    run = command(*words.split())
    assert (run.returncode, run.stdout) == (2, "")
    assert cause in run.stderr
