"""The forms of a report, as a browser, an XML parser, a shell and a terminal take them."""

import json
import os
import pty
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import assay
import numpy_kernels
import pytest
from numpy_kernels import DECLARATION
from selenium import webdriver

KERNEL = "delta-prefill-cpu-recurrent"
HOSTILE = "</pre><script>document.title='taken'</script><img src=x> ]]> &lt; \"'"


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromedriver"):
        pytest.skip("there is no chromedriver")
    options = webdriver.ChromeOptions()
    # Chromium's sandbox refuses root, as which CI may run.
    for flag in ("--headless", "--no-sandbox", "--disable-background-networking"):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as chrome:
        yield chrome


def hostile(**arguments):
    raise RuntimeError(HOSTILE + "\x1b[2J\0\udcff")


def test_a_browser_shows_where_the_error_starts_and_keeps_text_as_text(browser):
    kernel = numpy_kernels.slips_after_a_chunk
    report = assay.check(kernel, **DECLARATION, families=["slow-decay", "no-decay"], html="a.html")
    browser.set_window_size(420, 800)
    browser.get(Path("a.html").resolve().as_uri())

    def evaluate(expression):
        return browser.execute_script(f"return {expression}")

    def texts(selector, part="innerText"):
        return evaluate(f"[...document.querySelectorAll({selector!r})].map(x => x.{part})")

    assert texts("h2")[0].startswith("FAILED")
    assert texts("pre") == [report.failures[0].command, f"python {report.failures[0].script}"]
    assert texts(".list td:nth-child(2)")[:2] == ["FAIL", "ok"]
    over = texts(".failure figure:first-of-type :is(td.h4, td.h5, td.h6)", "title")
    places = [(int(title.split("token ")[1].split(",")[0]), title) for title in over]
    assert 64 <= min(places)[0] < 128, places
    assert len(set(texts(".heat td", "computedStyleMap().get('background-color') + ''"))) > 1
    assert texts(".failure figure:first-of-type .axis")[-1] == "token →"
    assert texts(".failure figure:first-of-type .tick")[0] == "0"
    assert texts(".failure .scale div")[:7] == ["0", "1", "2", "4", "8", "32", "256"]
    assert texts("section > figure")
    assert evaluate("performance.getEntriesByType('resource').length") == 0
    assert evaluate("document.documentElement.scrollWidth <= innerWidth")

    def named(**arguments):
        hostile()

    named.__qualname__ = HOSTILE
    assay.check(named, **DECLARATION, families="tails", html="b.html")
    browser.get(Path("b.html").resolve().as_uri())
    assert browser.title == "assay: failed"
    assert texts("script, img") == []
    assert texts("h2") == [f"FAILED {HOSTILE}"]
    assert HOSTILE in texts(".failure h3")[0]


def test_junit_has_a_test_for_each_family_and_keeps_text_as_text():
    assay.check(hostile, **DECLARATION, families=["tails", "empty"], junit="report.xml")
    (suite,) = ElementTree.parse("report.xml").getroot()
    assert [suite.get(count) for count in ("tests", "failures", "skipped")] == ["3", "2", "1"]
    cases = {case.get("name"): case[0] for case in suite}
    assert {name: end.tag for name, end in cases.items()} == {
        "tails": "failure",
        "empty": "skipped",
        "verdict": "failure",
    }
    assert HOSTILE in cases["tails"].get("message")
    assert "assay replay" in cases["tails"].text


def test_the_command_writes_every_form(command):
    forms = {"json": "r.json", "junit": "r.xml", "html": "r.html", "markdown": "r.md"}
    flags = [f"--{form}={path}" for form, path in forms.items()]
    assert command("check", KERNEL, "--family", "options", *flags).returncode == 0
    assert json.loads(Path("r.json").read_text())["reports"][0]["families"][0]["seconds"] > 0
    assert ElementTree.parse("r.xml").find("testsuite").get("failures") == "0"
    assert "Closest to the limit" in Path("r.html").read_text()
    assert "**PASSED**" in Path("r.md").read_text()
    twice = command("check", KERNEL, "--json", "r", "--html", "./r")
    assert (twice.returncode, twice.stdout) == (2, "")
    assert "two outputs" in twice.stderr


def test_a_known_failure_passes_until_it_has_gone(command):
    words = ["check", KERNEL, "--family=options", "--known", "options=reads a = log gate"]
    wrong = command(*words, "--family=no-decay", "--known=no-decay=too", "--convention=gate=linear")
    assert wrong.returncode == 3
    assert "known failure of options (reads a = log gate)" in wrong.stdout
    mended = command(*words)
    assert mended.returncode == 1
    assert "has gone" in mended.stdout


def test_a_shell_replays_the_printed_command_whatever_the_names(command):
    source = Path("it's $(touch taken)\n\x1b.py")
    shutil.copy(numpy_kernels.__file__, source)
    flags = ["--declaration", json.dumps(DECLARATION), "--family", "slow-decay", "--in-process"]
    run = command("check", f"{source}:slips_after_a_chunk", *flags)
    assert "\x1b" not in run.stdout
    (line,) = [line for line in run.stdout.splitlines() if "assay replay" in line]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    assert subprocess.run(["bash", "-c", line], env=os.environ | {"PATH": path}).returncode == 1
    assert not Path("taken").exists()


def on_a_terminal(**variables):
    ours, theirs = pty.openpty()
    words = [sys.executable, "-m", "assay", "check", KERNEL, "--family", "options"]
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": "", "PYTEST_CURRENT_TEST": ""}
    environment |= variables
    subprocess.run(words, stdout=theirs, stderr=theirs, env=environment, check=True)
    output = b""
    while b"PASSED" not in output:
        output += os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    return output.decode()


def test_only_a_terminal_gets_colour_and_a_redrawn_line(command):
    shown = on_a_terminal()
    assert "\x1b[32mPASSED" in shown
    assert re.search(r"\r\x1b\[K.*\[#+ +\] 1/", shown)
    assert "\x1b" not in on_a_terminal(NO_COLOR="1", PYTEST_CURRENT_TEST="a test")
    assert "\x1b" not in on_a_terminal(TERM="dumb")
    piped = command("check", KERNEL, "--family", "options")
    assert "\x1b" not in piped.stdout + piped.stderr


def test_a_failure_is_printed_at_once_and_a_closed_pipe_costs_nothing():
    wrong = ["--convention=epsilon=0.01", "--family=faint-rows", "--family=exact-swaps"]
    words = [sys.executable, "-m", "assay", "check", KERNEL, *wrong, "--time=5m", "--json=r.json"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        first = run.stdout.readline()
        run.stdout.close()
        is_running = run.poll() is None
        run.terminate()
        assert (is_running, run.stderr.read(), run.wait()) == (True, "", 1)
    (failure,) = json.loads(Path("r.json").read_text())["reports"][0]["failures"]
    assert first == f"FAIL delta.prefill  faint-rows  {failure['summary']}\n"
    ratio = failure["relative_error"] / failure["rounding_error"]
    assert ratio == pytest.approx(failure["budgets"])


@pytest.mark.parametrize(
    "name",
    [
        "check",
        "replay",
        "fuzz",
        "merge",
        "list",
        "probe",
        "reference",
        "power",
        "bench",
        "compare",
        "golden verify",
    ],
)
def test_help_has_an_example(command, name):
    assert f"Examples:\n  assay {name} " in command(*name.split(), "--help").stdout
