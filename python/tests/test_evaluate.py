"""`assay evaluate`, and the examples of its page."""

import json
import math
import shlex
import sys
from pathlib import Path
from xml.etree import ElementTree

import assay
import huggingface_hub
import numpy as np
import pytest
import torch
import transformers
from assay._evaluate import main, scores
from assay._evaluate.text import Text, cut_windows, read_text
from hybrids import byte_tokenizer, hybrid, served, tokens
from pages import blocks, commands

TEXT = "".join(f"{number * 7919 % 1013:x} é\n" for number in range(200))
BRIEFLY = ["--windows", "2", "--length", "24", "--device", "cpu"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("model")
    hybrid().save_pretrained(path)
    byte_tokenizer().save_pretrained(path)
    return path


@pytest.fixture(autouse=True)
def _text_and_no_hub(_in_scratch_folder, monkeypatch):
    Path("book.txt").write_text(TEXT)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)


def evaluate(model, *words):
    assert main([str(model), "--text", "book.txt", *BRIEFLY, *words]) == 0
    return json.loads(Path("evaluation.json").read_text())


def by_name(report):
    return {scheme["name"]: scheme for scheme in report["schemes"]}


def test_the_figures_are_those_of_serving_the_model_token_by_token(folder):
    report = evaluate(folder, "--scheme", "pace-4-8", "--prompt", "5", "--no-emulate")
    (scheme,) = report["schemes"]
    model = hybrid()
    ids = torch.tensor(transformers.AutoTokenizer.from_pretrained(folder)(TEXT)["input_ids"][:48])
    ids = ids.view(2, 24)
    log_p = model(ids).logits[:, 5:-1].log_softmax(-1)
    with assay.patch(model, "pace-4-8", scheme["wide_heads"]):
        logits, cache = served(model, ids, 5)
    log_q = logits[:, 5:-1].log_softmax(-1)

    def perplexity(x):
        return (-x.gather(-1, ids[:, 6:, None]).mean()).exp().item()

    expected = {
        "perplexity": perplexity(log_q),
        "perplexity_ratio": perplexity(log_q) / perplexity(log_p),
        "kl": (log_p.exp() * (log_p - log_q)).sum(-1).mean().item(),
        "top1": (log_p.argmax(-1) == log_q.argmax(-1)).double().mean().item(),
    }
    assert {name: scheme[name]["value"] for name in expected} == pytest.approx(expected, rel=2e-3)
    assert report["unrounded"]["perplexity"]["value"] == pytest.approx(perplexity(log_p), rel=1e-4)
    assert scheme["sequence_bytes"] == sum(cache.get_recurrent_state(x)[0].nbytes for x in (0, 2))


def test_the_emulation_agrees_with_the_kernels_where_their_schedules_do(folder):
    words = ["--scheme", "fp32", "--scheme", "bf16", "--scheme", "pace-4"]
    real, emulated = (
        by_name(evaluate(folder, *words, "--no-emulate")),
        by_name(evaluate(folder, *words)),
    )
    assert [x["emulated"] for x in (*real.values(), *emulated.values())] == [False] * 3 + [True] * 3
    assert max(real["fp32"]["kl"]["high"], emulated["fp32"]["kl"]["high"]) < 1e-8
    for name in ("bf16", "pace-4"):
        assert emulated[name]["kl"]["value"] == pytest.approx(real[name]["kl"]["value"], rel=0.5)


def test_the_wide_heads_are_those_of_assay_calibrate_on_the_other_text(folder, command):
    Path("other.txt").write_text(TEXT[::-1].upper())
    words = ["--scheme", "pace-4-8:wide_count=2"]
    (scheme,) = evaluate(folder, *words, "--calibration", "other.txt")["schemes"]
    ids = transformers.AutoTokenizer.from_pretrained(folder)(TEXT[::-1].upper())["input_ids"]
    with assay.capture(model := hybrid(), "windows.safetensors"):
        model(torch.tensor(ids[:48]).view(2, 24))
    assert command("calibrate", "windows.safetensors", *words).returncode == 0
    assert scheme["wide_heads"] == assay.pace.load_head_choice("heads.json")


def test_the_pages_examples_run(folder, command, capsys):
    Path("Qwen").mkdir()
    Path("Qwen/Qwen3.5-0.8B").symlink_to(folder)
    generation, capture, serving = blocks("models", "python")
    calibration, evaluation = (shlex.split(line)[1:] for line in commands("models"))
    names = {"windows": tokens(2, 16)}
    exec(generation, names)
    exec(capture, names)
    assert command(*calibration).returncode == 0
    exec(serving, names)
    cache = served(names["model"], tokens(1, 2), 1)[1]
    assert cache.get_recurrent_state(0).dtype == torch.uint8

    capsys.readouterr()
    assert main([*evaluation[1:], *BRIEFLY, "--no-emulate"]) == 0
    printed = capsys.readouterr()
    report = json.loads(Path("evaluation.json").read_text())
    assert (report["format"], report["version"]) == ("assay-evaluation", 1)
    schemes = by_name(report)
    assert {name for name, x in schemes.items() if x["emulated"]} == {"dsq", "damp-8", "damp-4"}
    assert schemes["damp-8"]["kl"]["value"] < schemes["damp-4"]["kl"]["value"]
    assert schemes["damp-4"]["kl"]["value"] < schemes["int4"]["kl"]["value"]
    assert all(f"\n{name}" in printed.out for name in schemes)
    assert "\r" not in printed.err
    plotted = set(ElementTree.parse("evaluation.svg").getroot().itertext())
    assert {"pace-4", "dsq (emulated)", "resident bits for each entry"} <= plotted


def test_the_command_has_its_help(command):
    result = command("evaluate", "--help")
    assert (result.returncode, result.stdout.split()[:3]) == (0, ["usage:", "assay", "evaluate"])


@pytest.mark.parametrize(("count", "critical"), [(2, 12.7062), (8, 2.3646), (1001, 1.9623)])
def test_an_interval_is_students(count, critical):
    windows = np.arange(count, dtype=float)
    value, low, high = scores.mean_of(windows)
    reach = critical * windows.std(ddof=1) / math.sqrt(count)
    assert (value - low, high - value) == pytest.approx((reach, reach), rel=1e-4)


def test_a_short_text_gives_shorter_windows_that_do_not_overlap():
    text = Text("book.txt", "".join(map(chr, range(1203))))
    scored, calibration = cut_windows(lambda x: list(map(ord, x)), text, None, 2, None)
    assert np.array_equal(scored + calibration, np.arange(1200).reshape(4, 300))


def test_reads_text_as_windows_saves_it():
    Path("saved.txt").write_text(TEXT, encoding="utf-8-sig", newline="\r\n")
    assert read_text("saved.txt").characters == TEXT


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--scheme", "pace-5"], "unknown scheme 'pace-5'"),
        (["--scheme", "int4:group=48"], "does not divide"),
        (["--text", "absent.txt"], "cannot read absent.txt"),
        (["--text", sys.executable], "is not UTF-8"),
        (["--length", "2048"], "too few for 4 windows of 2048"),
        (["--calibration", "book.txt"], "repeats a scored window"),
        (["--prompt", "23"], "leaves none of 24 to score"),
        (["--json", "book.txt"], "book.txt is an input"),
        (["--json", "{}/config.json"], "config.json is an input"),
        (["--json", "{}/model.safetensors"], "model.safetensors is an input"),
        (["--plot", "plot.png"], "must end in .svg"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(folder, words, message, capsys):
    words = [word.format(folder) for word in words]
    assert main([str(folder), "--text", "book.txt", *BRIEFLY, *words]) == 2
    assert message in capsys.readouterr().err
    assert [path.name for path in Path().iterdir()] == ["book.txt"]


def test_refuses_a_model_that_is_not_whole(capsys):
    def objection():
        assert main(["./model", "--text", "book.txt", *BRIEFLY]) == 2
        return capsys.readouterr().err

    assert "cannot load ./model" in objection()
    transformers.LlamaConfig(num_hidden_layers=1).save_pretrained("model")
    assert "It has Embedding, Linear, LlamaAttention" in objection()
    model = hybrid()
    del model.model.layers[0].linear_attn.A_log
    model.save_pretrained("model")
    assert "tokenizer" in objection()
    byte_tokenizer().save_pretrained("model")
    assert "lacks 1 of its weights" in objection()
