"""The manual's examples, as a reader would type them."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml
from pages import FENCED, ROOT, text_of

DOCS = ROOT / "docs"


@pytest.fixture(autouse=True)
def _as_in_a_checkout(_in_scratch_folder, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p assay.pytest_plugin")
    for folder in ("core", "include", "examples", "audit"):
        Path(folder).symlink_to(ROOT / folder)


def bash(script, **variables):
    modules = 'pytest() { python3 -m pytest "$@"; }\n'
    if not shutil.which("assay"):
        modules += 'assay() { python3 -m assay "$@"; }\n'
    words = ["bash", "-euc", modules + script]
    return subprocess.run(words, capture_output=True, text=True, env=os.environ | variables)


def unpack(page):
    """Python and JSON blocks become files. Returns the `sh` blocks, and the lines of `text`."""
    text = text_of(page)
    script, shown = "", []
    for block in FENCED.finditer(text):
        language, code = block.groups()
        if language == "python":
            Path(code.splitlines()[0].removeprefix("# ")).write_text(code)
        elif language == "json":
            Path(re.search(r"`(\w+\.json)`", text[block.end() :])[1]).write_text(code)
        elif language == "sh":
            script += code.replace("  # Exits with 1.", " && exit 9 || test $? = 1")
        elif language == "text":
            shown += code.splitlines()
    return script, shown


@pytest.mark.parametrize("page", ["quickstart", "testing", "any-operation", "own-operation"])
def test_a_pages_examples_run(page):
    script, shown = unpack(page)
    assert script
    run = bash(script)
    assert run.returncode == 0, run.stdout + run.stderr
    for line in shown:
        assert f"\n{line}" in f"\n{run.stdout}"


@pytest.mark.skipif(not torch.cuda.is_available(), reason="GPU TESTS SKIPPED: there is no GPU")
@pytest.mark.parametrize("mended", [False, True], ids=["slipping", "mended"])
def test_the_triton_example_on_a_gpu(mended):
    script, shown = unpack("quickstart")
    page = text_of("quickstart")
    (check,) = re.findall(r"^\$ (assay .* --device cuda .*)", page, re.MULTILINE)
    (mend,) = re.findall(r"^sed .*", script, re.MULTILINE)
    run = bash(f"{mend}\n{check}" if mended else f"{check} --family tails")
    assert run.returncode == (0 if mended else 1), run.stdout + run.stderr
    # A kernel that compiles slowly keeps its head size while the case shrinks.
    assert all(line.split("K = V")[0] in run.stdout for line in shown) != mended


def test_the_cuda_example_compiles_and_declares_itself():
    if not shutil.which("nvcc"):
        pytest.skip("there is no nvcc")
    (line,) = re.findall(r"^\$ (.*nvcc .*)", text_of("quickstart"), re.MULTILINE)
    build = bash(line.replace("-arch=native", "-arch=sm_80"))
    assert build.returncode == 0, build.stderr
    run = bash("assay check libmine.so")
    if torch.cuda.is_available():
        assert "PASSED example-cuda" in run.stdout, run.stdout + run.stderr
    else:
        assert "example-cuda: no CUDA device" in run.stderr


def test_no_workflow_runs_a_fork_on_a_self_hosted_runner():
    own_branch = "github.event.pull_request.head.repo.full_name == github.repository"
    conditions = {}
    for path in [*(ROOT / "examples").rglob("*.yml"), *(ROOT / ".github").rglob("*.yml")]:
        workflow = yaml.safe_load(path.read_text())
        if "pull_request" in str(workflow[True]):  # YAML reads the key `on` as a flag.
            jobs = [x for x in workflow["jobs"].values() if "self-hosted" in x["runs-on"]]
            conditions[path.name] = {job.get("if") for job in jobs}
    assert conditions == {"check.yml": {own_branch}, "gpu-gate.yml": {own_branch}}


def test_the_workflow_leaves_a_summary_and_a_failing_case_to_upload():
    steps = yaml.safe_load((ROOT / "examples/check.yml").read_text())["jobs"]["check"]["steps"]
    wrong = "delta-prefill-cpu-recurrent --convention gate=linear --family options"
    runs = [
        bash(x["run"], KERNEL=wrong, GITHUB_STEP_SUMMARY="summary") for x in steps if "run" in x
    ]
    assert [run.returncode for run in runs] == [1, 0]
    assert "**FAILED**" in Path("summary").read_text()
    uploaded = {path.suffix for path in Path(steps[-1]["with"]["path"]).rglob("*.*")}
    assert uploaded == {".html", ".xml", ".md", ".safetensors"}


@pytest.mark.skipif("GGML" not in os.environ, reason="GGML names no installation of llama.cpp")
def test_the_ggml_plugin_passes_with_its_conventions_and_no_others(command):
    source = (ROOT / "audit/ggml/plugin.c").read_text()
    lines = re.findall(r"^ \*   (.*)", source, re.MULTILINE)
    run = bash("\n".join(lines))
    assert run.returncode == 0, run.stdout + run.stderr
    words = ["libggml_plugin.so:cpu", "--family", "head-groups", "--convention", "heads=grouped"]
    assert "passes with --convention heads=tiled" in command("check", *words).stdout


def test_every_link_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    for page in [ROOT / "README.md", *DOCS.glob("*.md")]:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {path}#{anchor}"
