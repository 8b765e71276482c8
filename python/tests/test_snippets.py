"""The snippets that leave something to the reader: a kernel, a model or some tensors.

The tests supply that, and make long runs short. test_manual.py has the pages that run as they are.
"""

import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from functools import partial
from glob import glob
from pathlib import Path

import assay
import numpy
import pytest
import safetensors.torch
import torch
from pages import ROOT, blocks, commands, text_of
from torch_kernels import token_loop
from transformers import Qwen3_5ForCausalLM, Qwen3_5TextConfig

PLANTED = ROOT / "build/test/bin/libassay_planted.so"


@pytest.fixture
def run(command):
    def typed(line, status=0):
        words = [name for word in shlex.split(line)[1:] for name in glob(word) or [word]]
        result = command(*words)
        assert result.returncode == status, f"{line}\n{result.stdout}{result.stderr}"
        return result.stdout

    return typed


@pytest.fixture
def _briefly_on_the_cpu(monkeypatch):
    check = partial(assay.check, families=["options"])
    monkeypatch.setattr(
        assay, "check", lambda *given, **rest: check(*given, **rest | {"device": "cpu"})
    )


@pytest.fixture
def _kernel_like_fla():
    Path("mykernels.py").write_text("from assay.ops import chunk_gated_delta_rule as prefill\n")


@pytest.fixture
def model():
    torch.manual_seed(0)
    sizes = {"vocab_size": 16, "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 4}
    heads = {"linear_num_key_heads": 1, "linear_num_value_heads": 32, "num_attention_heads": 4}
    widths = {"linear_key_head_dim": 64, "linear_value_head_dim": 64, "head_dim": 16}
    return Qwen3_5ForCausalLM(Qwen3_5TextConfig(**sizes, **heads, **widths)).eval()


def execute(code, **names):
    names |= {"assay": assay, "numpy": numpy, "safetensors": safetensors}
    exec(code, names)
    return names


def test_readme(capsys):
    (code,) = blocks("README", "python")
    Path("first.py").write_text(code)
    runpy.run_path("first.py", run_name="__main__")
    assert capsys.readouterr().out.startswith(blocks("README", "text")[0])


@pytest.mark.skipif(not PLANTED.exists(), reason="the planted faults are not built")
def test_the_failure_that_is_explained_is_a_real_one(run):
    shown = blocks("failures", "text")[0].splitlines()
    Path(PLANTED.name).symlink_to(PLANTED)
    report = run(f"assay check {shown[-1].split()[-1]} --family head-groups", status=1)
    assert set(shown) <= set(report.splitlines())
    run(shown[-1], status=1)


@pytest.mark.usefixtures("_briefly_on_the_cpu")
def test_checking(run, model):
    adapter, capture = blocks("checking", "python")

    def my_kernel(q, k, v, g, beta, *rest):
        return token_loop(q, k, v, beta, g, *rest)

    report = execute(adapter, my_kernel=my_kernel)["report"]
    assert report.passed, report
    assert "declined: no fused normalisation" in str(report)

    execute(capture, model=model, tokens=torch.arange(4)[None])
    assert "PASSED" in run("assay check delta-prefill-cpu-recurrent --inputs real.safetensors")


def test_declaration(run):
    Path("mykernels.py").write_text(
        "import assay, torch\n"
        "def prefill(**given):\n"
        "    conventions = {'gate': 'linear', 'heads': 'tiled', 'state': 'vk'}\n"
        "    found = assay.reference.run('delta.prefill', conventions=conventions, **given)\n"
        "    o, state = (torch.tensor(found[name]) for name in ('o', 'final_state'))\n"
        "    return o.to(given['v'].dtype), state.float()\n"
    )
    (line,) = commands("declaration")
    assert f"    $ {line}\n    {run(line + ' --in-process')}" in text_of("declaration")


def test_detection(run):
    for line in commands("detection"):
        if "--false-alarms" in line:
            assert "false alarm" in run(line.replace("10000", "2") + " --op ncp.swiglu")
        elif "--fault" in line:
            assert "tiled-heads" in run(line)
        elif "--op" in line:
            run(f"{line} --fault tiled-heads", status=2)  # That is a fault of another operation.
            assert "caught 1 of 1" in run(f"{line} --fault decode-one-token-drops-state --no-rules")
        else:
            assert "caught 1 of 1" in run(f"{line} --fault tiled-heads")


def test_drift(run, model):
    capture, load = blocks("drift", "python")
    tokens = torch.randint(16, (2, 4), generator=torch.Generator().manual_seed(0))
    execute(capture, model=model, eight_windows=tokens, other_text=tokens[:1])
    calibrate, drift = commands("drift")[:2]
    run(calibrate)
    assert "pace-4-8" in run(f"{drift} --scheme pace-4-8 --scheme damp-4")
    heads = execute(load)["heads"]
    assert len(heads) == 3
    assert all(heads)


def test_drifts_small_model(run, monkeypatch):
    (script,) = blocks("drift", "sh")[1:]
    Path("usr").mkdir()
    Path("usr/manual.pod").write_text("the quick brown fox.\n" * 4000)
    subprocess.run(["bash", "-euc", script[: script.index("python ")]], check=True)
    small = "--seconds 0.1 --batch 2 --layers 1 --width 16 --key-heads 1 --value-heads 2"
    for line in re.findall(r"^python (.*)", script, re.MULTILINE):
        run_example(monkeypatch, f"{line} --length 16 {small if 'train' in line else ''}")
    calibrate, drift = commands("drift")[2:]
    run(calibrate)
    assert "pace-4-8" in run(drift)


def run_example(monkeypatch, line):
    monkeypatch.setattr(sys, "argv", line.split())
    runpy.run_path(str(ROOT / "examples" / sys.argv[0]), run_name="__main__")


def test_formats(run):
    tensors = dict(zip("qkv", torch.randn(3, 5, 2, 4), strict=True)) | {"beta": torch.rand(5, 2)}
    for code in blocks("formats", "python"):
        execute(code, path="inputs.safetensors", **{n: x.clone() for n, x in tensors.items()})
    expected = assay.reference.run("delta.prefill", **tensors, l2norm=True)["o"]
    for name in ("inputs.safetensors", "inputs.npz"):
        run(f"assay reference delta.prefill {name} -o out.safetensors")
        assert (safetensors.torch.load_file("out.safetensors")["o"].numpy() == expected).all()

    run("assay check delta-prefill-cpu-recurrent --inputs inputs.npz --json report.json")
    written = json.loads(Path("report.json").read_text())
    assert written | {"reports": []} == json.loads(blocks("formats", "json")[0])


@pytest.mark.usefixtures("_kernel_like_fla")
def test_fuzzing(run):
    source = [f"-iquote{ROOT / 'core'}", ROOT / "examples/plugin.c"]
    subprocess.run(
        ["cc", "-O2", "-shared", "-fPIC", *source, "-o", "libmine.so", "-lm"], check=True
    )
    timed, shard, merge = commands("fuzzing")
    assert "PASSED" in run(timed.replace("10m", "1s") + " --family tails")
    run(shard.replace("100000", "16") + " --device cpu --family options --in-process")
    assert "INCOMPLETE" in run(merge, status=3)


def test_golden(run):
    export, verify = (re.sub(r" \[.*", "", line) for line in commands("golden"))
    run(f"{export} --op ncp.swiglu")
    assert list(Path("FOLDER/ncp.swiglu").glob("*.safetensors"))
    assert "PASSED" in run(f"{verify} delta-prefill-cpu-recurrent")


def test_pace(run):
    (code,) = blocks("pace", "python")
    codes = execute(code, state=torch.randn(1, 2, 32, 32))["codes"]
    assert (codes.min(), codes.max()) == (0, 15)
    Path("mine.py").write_text(
        "import assay, torch\n"
        "def decode(**given):\n"
        "    found = assay.reference.run('pace.decode', **given).items()\n"
        "    return {k: torch.tensor(x).to(given.get(k, given['v']).dtype) for k, x in found}\n"
    )
    (line,) = commands("pace")
    assert "PASSED" in run(f"{line} --family pace-4 --in-process")


def test_theory(run, monkeypatch):
    *training, _ = re.findall(r"^python (.*)", blocks("theory", "sh")[0], re.MULTILINE)
    for line in training:
        run_example(monkeypatch, f"{line} --steps 2 --batch 1")
    kept = ROOT / "examples/word_problem_runs"
    assert {x.name for x in Path("runs").glob("*.json")} == {x.name for x in kept.glob("*.json")}
    Path("examples").symlink_to(ROOT / "examples")
    (line,) = commands("theory")
    assert "PASSED" in run(f"{line} --device cpu")


def test_theorys_plot(monkeypatch):
    pytest.importorskip("matplotlib")
    shutil.copytree(ROOT / "examples/word_problem_runs", "runs", ignore=lambda *_: ["accuracy.png"])
    run_example(monkeypatch, blocks("theory", "sh")[0].splitlines()[-1].removeprefix("python "))
    assert Path("runs/accuracy.png").read_bytes().startswith(b"\x89PNG")


def test_audit(run):
    (line,) = commands("audit")
    assert "PASSED" in run(f"{line} --in-process")
