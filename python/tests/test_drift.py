"""`assay drift` and `assay calibrate`, as a user runs them."""

import importlib
import json
import lzma
import sys
from pathlib import Path
from xml.etree import ElementTree

import assay
import numpy as np
import pytest
from safetensors.numpy import save_file

ROOT = Path(__file__).parents[2]
PLOTS = {"drift-by-token.svg", "drift-against-bits.svg", "state.svg"}


def layer_inputs(seed, tokens=40, size=64):
    random = np.random.default_rng(seed)
    inputs = {
        "q": random.normal(size=(tokens, 2, size)),
        "k": random.normal(size=(tokens, 2, size)),
        "v": random.normal(size=(tokens, 4, size)),
        "beta": random.uniform(size=(tokens, 4)),
        "g": -random.uniform(0.5, 1.5, size=(tokens, 4)) * [1, 0.002, 0.3, 0.1],
    }
    return {name: x.astype(np.float32) for name, x in inputs.items()}


def save_capture(path, layers=2, seed=0, **sizes):
    tensors = {
        f"call{layer}/{name}": x
        for layer in range(layers)
        for name, x in layer_inputs([seed, layer], **sizes).items()
    }
    contents = json.dumps({"options": [{"l2norm": True}] * layers})
    metadata = {"format": "assay-capture", "version": "1", "op": "delta.prefill"}
    save_file(tensors, path, metadata | {"contents": contents})
    return path


def test_the_table_the_json_and_the_plots_agree(command):
    run = command("drift", save_capture("c.safetensors"), "--json", "d.json", "--weights", "0.1")
    assert run.returncode == 0, run.stderr
    study = json.loads(Path("d.json").read_text())
    assert (study["format"], study["version"]) == ("assay-drift", 1)
    table = run.stdout.split("\n\n")[1]
    rows = {name: cells for name, *cells in map(str.split, table.splitlines())}
    for scheme in study["schemes"]:
        bits, *_, frobenius, column, output, share = rows[scheme["name"]]
        assert float(bits) == pytest.approx(scheme["bits"]["resident"], abs=0.0051)
        shown = {"frobenius": float(frobenius), "column": float(column), "output": float(output)}
        assert shown == pytest.approx(scheme["drift"], abs=5e-5)
        assert float(share[:-1]) == pytest.approx(100 * scheme["memory_share"], abs=0.051)
        assert np.mean(scheme["by_token"]["column"]) == pytest.approx(scheme["drift"]["column"])
    assert len(study["findings"]) == 4

    texts = {
        x.name: "".join(ElementTree.parse(x).getroot().itertext())
        for x in Path("drift-plots").iterdir()
    }
    assert texts.keys() == PLOTS
    assert f"{study['axis']['ratios']['u_permuted']:.2f}" in texts["state.svg"]
    assert "int4:axis=value" in texts["drift-by-token.svg"]


def test_drift_is_that_of_a_plain_loop(command):
    x = layer_inputs(1, tokens=24)
    np.savez("layer.npz", **x, l2norm=True)
    run = command("drift", "layer.npz", "--scheme", "pace-4", "--json", "d.json", "--plots", "")
    assert run.returncode == 0, run.stderr
    assert not Path("drift-plots").exists()

    def rounded(values, most, axis):
        values = values.astype(np.float32)
        scale = (abs(values).max(axis, keepdims=True) / np.float32(most)).astype(np.float16)
        return (np.round(values / scale).clip(-most, most) * scale).astype(float)

    def states(rounding):
        state = np.zeros((4, 64, 64))
        for t in range(24):
            k, v = (rounded(x[n][t], 127, 1) if rounding else x[n][t].astype(float) for n in "kv")
            k = (k / np.sqrt((k * k).sum(1, keepdims=True) + 1e-6)).repeat(2, 0)
            state = state * np.exp(x["g"][t].astype(float))[:, None, None]
            u = x["beta"][t][:, None] * (v - np.einsum("hk,hkv->hv", k, state))
            state = state + k[:, :, None] * u[:, None, :]
            if rounding and (t + 1) % 8 == 0:
                state = rounded(state, 7, 1)
            yield state

    exact = np.array(list(states(False)))
    errors, signals = ((np.array(list(states(True))) - exact) ** 2).sum(2), (exact**2).sum(2)
    found = json.loads(Path("d.json").read_text())["schemes"][0]["by_token"]
    assert found["frobenius"] == pytest.approx(np.sqrt(errors.sum((1, 2)) / signals.sum((1, 2))))
    assert found["column"] == pytest.approx(np.median(np.sqrt(errors / signals), (1, 2)))


def test_a_head_choice_is_for_one_model(command):
    run = command("calibrate", save_capture("windows.safetensors", seed=1), "--model", "tiny")
    assert run.returncode == 0, run.stderr
    assert assay.pace.load_head_choice("heads.json", name="tiny", value_heads=4) == [[1], [1]]
    with pytest.raises(assay.InputError, match="another model: value_heads is 4, not 32"):
        assay.pace.load_head_choice(Path("heads.json"), value_heads=32)

    Path("heads.json").write_text(Path("heads.json").read_text(), "utf-8-sig", newline="\r\n")
    flags = ("--scheme", "pace-4-8", "--heads", "heads.json")
    assert command("drift", save_capture("same.safetensors"), *flags).returncode == 0
    run = command("drift", save_capture("other.safetensors", layers=3), *flags)
    assert (run.returncode, run.stdout) == (2, "")
    assert "heads.json does not fit other.safetensors" in run.stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (
            ["drift", "c.safetensors", "--scheme", "int4:group=48"],
            "48 does not divide the key axis",
        ),
        (["drift", "c.safetensors", "--json", "c.safetensors"], "is an input"),
        (["drift", "c.safetensors", "--plots", "c.safetensors"], "c.safetensors"),
        (["drift", "cut.safetensors"], "cut.safetensors: truncated"),
        (["calibrate", "c.safetensors", "-o", "c.safetensors"], "is an input"),
        (["calibrate", "missing.safetensors"], "missing.safetensors"),
    ],
)
def test_bad_input_is_explained_and_nothing_is_written(command, words, cause):
    Path("cut.safetensors").write_bytes(Path(save_capture("c.safetensors")).read_bytes()[:-1])
    run = command(*words)
    assert (run.returncode, run.stdout) == (2, "")
    assert cause in run.stderr
    assert {x.name for x in Path().rglob("*") if x.is_file()} == {
        "c.safetensors",
        "cut.safetensors",
    }


def test_a_single_token_of_zeros_can_be_drawn(command):
    save_file({name: 0 * x for name, x in layer_inputs(0, tokens=1).items()}, "zeros.safetensors")
    assert command("drift", "zeros.safetensors").returncode == 0
    assert command("calibrate", "zeros.safetensors").returncode == 0
    for name in PLOTS:
        assert "nan" not in Path("drift-plots", name).read_text()


def test_the_example_trains_a_model_and_captures_it(command, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.syspath_prepend(ROOT / "examples")
    example = importlib.import_module("small_language_model")
    Path("text.xz").write_bytes(lzma.compress(b"the quick brown fox. " * 2000))
    sizes = "--layers 2 --width 16 --key-heads 1 --value-heads 2 --head-size 32"
    for words in (f"train --seconds 0.1 --batch 2 {sizes}", "capture"):
        monkeypatch.setattr(sys, "argv", ["example", *words.split(), "text.xz", "--length", "16"])
        example.main()
    assert command("calibrate", "runs/calibration.safetensors").returncode == 0
    run = command("drift", "runs/drift.safetensors", "--heads", "heads.json")
    assert "2 layers of 1 key and 2 value heads of 32 × 32; 16 tokens" in run.stdout, run.stderr
