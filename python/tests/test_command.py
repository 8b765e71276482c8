import json
import shlex
import subprocess
from pathlib import Path

import assay
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

ROOT = Path(__file__).parents[2]
KERNEL = "delta-prefill-cpu-recurrent"


def save_inputs(path, **changes):
    rows = np.random.default_rng(0).random((3, 6, 1, 4), dtype=np.float32) / 2
    tensors = {
        "q": rows[0],
        "k": rows[1],
        "v": rows[2],
        "beta": np.ones((6, 1), np.float32),
    } | changes
    save_file(tensors, path)
    return tensors


def test_checks_the_built_in_kernels_within_a_minute_each(command):
    run = command("check", "--strict", "--json", "out/report.json")
    assert run.returncode == 0, run.stdout
    document = json.loads(Path("out/report.json").read_text())
    notices = [line.partition(":")[0] for line in run.stderr.splitlines()]
    on_cpu = document["reports"][-1]["device"] == "CPU"
    assert notices == ["Checking the CPU kernels, not the GPU kernels"] * on_cpu
    assert (document["format"], document["version"]) == ("assay-report", 1)
    count = len(document["reports"])
    assert count >= 2
    assert len(run.stdout.splitlines()) == count + 1 <= 80
    assert run.stdout.endswith(f"\n{count} of {count} kernels passed\n")
    for report in document["reports"]:
        assert report["status"] == "passed"
        assert report["seconds"] - report["kernel_seconds"] < 60


def test_the_last_line_names_the_kernels_that_failed(command):
    wrong = ["--device", "cpu", "--convention", "gate=linear", "--family", "no-decay"]
    run = command("check", "--op", "delta.prefill", *wrong)
    assert run.stdout.splitlines()[-1].startswith("0 of ")
    assert "; FAILED delta-prefill-cpu-chunked" in run.stdout.splitlines()[-1]


def test_lists_what_there_is(command):
    overview = command("list").stdout
    assert "ncp.swiglu_backward" in overview
    assert len(overview.splitlines()) <= 80
    listing = command("list", "delta.prefill").stdout
    for name in ("delta.prefill", "slow-decay", "causal", "fla-product", KERNEL):
        assert name in listing


def test_computes_the_reference_of_a_file(command):
    tensors = save_inputs("in.safetensors")
    assert (
        command(
            "reference",
            "delta.prefill",
            "in.safetensors",
            "-o",
            "out.safetensors",
            "--option",
            "scale=2",
        ).returncode
        == 0
    )
    expected = assay.reference.run("delta.prefill", **tensors, scale=2)
    np.testing.assert_array_equal(load_file("out.safetensors")["o"], expected["o"])


def test_judges_the_example_plugin_and_fails_a_slip_in_it(command):
    source = (ROOT / "examples/plugin.c").read_text()
    slipped = source.replace("expf(g[t * heads + h])", "expf(g[t * heads])")
    assert slipped != source
    for name, text in {"right": source, "wrong": slipped}.items():
        Path(f"{name}.c").write_text(text)
        flags = [
            "-std=c99",
            "-Wall",
            "-Wextra",
            "-Werror",
            "-O2",
            "-shared",
            "-fPIC",
            f"-I{ROOT / 'core'}",
        ]
        subprocess.run(["cc", *flags, f"{name}.c", "-o", f"lib{name}.so", "-lm"], check=True)
    assert command("check", "libright.so").returncode == 0

    run = command("check", "libwrong.so")
    assert run.returncode == 1
    assert "smallest case: 1 sequence of 1 token, 2 heads" in run.stdout
    replay = next(line for line in run.stdout.splitlines() if "assay replay" in line)
    assert command(*shlex.split(replay)[1:]).returncode == 1
    assert command("replay", shlex.split(replay)[2], "libright.so").returncode == 0


def test_exits_3_when_nothing_was_judged(command):
    save_inputs("in.safetensors")
    run = command("check", KERNEL, "--inputs", "in.safetensors", "--domain", "key_dim=64,128")
    assert run.returncode == 3
    assert "key_dim=4 is outside the kernel's domain" in run.stdout
    assert command("check", KERNEL, "--family", "huge-tokens").returncode == 3


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("check --op delta.prefil", "unknown operation 'delta.prefil'"),
        ("check --like flash", "unknown preset 'flash'"),
        ("check --family tail", "no family 'tail'"),
        ("check --time soon", "'soon' is no duration"),
        ("check --seed -1", "--seed"),
        ("check --domain key_dim", "NAME=VALUE"),
        ("check --json text.so/report.json", "cannot write text.so/report.json"),
        ("check --inputs absent", "cannot read absent"),
        ("check --inputs truncated", "truncated: truncated"),
        ("check --inputs mismatched", "mismatched: beta has shape [5, 1]"),
        ("check --inputs falling", "cu_seqlens falls from 4 to 2"),
        ("check --inputs overrunning", "cu_seqlens ends at 7"),
        ("check absent.so", "cannot read absent.so"),
        ("check text.so", "cannot load"),
        ("check no-such-kernel", "there is no kernel 'no-such-kernel'"),
        ("check absent.module:f --like transformers", "cannot import absent.module"),
        ("check broken.py:f --like transformers", "cannot import broken.py: SyntaxError"),
        ("check json:absent --like transformers", "json has no absent"),
        ("check json:loads", "--op"),
        ("check broken.py --like transformers", "names no function"),
        ("replay text.so", "text.so"),
        ("reference delta.prefill falling -o falling", "is an input"),
        ("", "Usage"),
    ],
)
def test_bad_input_exits_2_with_the_cause(command, words, cause):
    save_inputs("mismatched", beta=np.ones((5, 1), np.float32))
    save_inputs("falling", cu_seqlens=np.array([0, 4, 2, 6]))
    save_inputs("overrunning", cu_seqlens=np.array([0, 7]))
    Path("truncated").write_bytes(Path("falling").read_bytes()[:-9])
    Path("text.so").write_text("this is not a library")
    Path("broken.py").write_text("def f(:")
    run = command(*words.split())
    assert (run.returncode, run.stdout) == (2, "")
    assert cause in run.stderr
