import json
import subprocess
import sys
from pathlib import Path

import assay
import numpy as np
import pytest
import torch
from assay import tasks
from torch.nn import functional

ROOT = Path(__file__).parents[2]


def test_parity_is_the_running_sum():
    tokens, answers = tasks.word_problems("Z2", 4, 40, seed=3)
    assert tokens.dtype == np.int64
    assert np.array_equal(answers, tokens.cumsum(1) % 2)
    assert 0.3 < tokens.mean() < 0.7


@pytest.mark.parametrize("brackets", [False, True])
def test_an_expression_has_the_value_that_python_gives_it(brackets):
    for length in range(1, 41, 1 if brackets else 2):
        for tokens, answer in zip(
            *tasks.modular_arithmetic(20, length, brackets=brackets), strict=True
        ):
            text = "".join("01234+-*()"[token] for token in tokens)
            assert eval(text) % 5 == answer, text
            assert ("(" in text) == (brackets and length > 2)


def test_measures_take_any_array():
    assert tasks.accuracy_by_position(
        torch.tensor([[1, 2], [1, 0]]), np.array([[1, 2], [1, 2]])
    ).tolist() == [1, 0.5]
    assert tasks.scaled_accuracy(0.75, 2) == 0.5
    assert tasks.effective_rank(torch.eye(3).bfloat16()) == pytest.approx(3)
    with pytest.raises(assay.InputError, match="unknown group 'D4'"):
        tasks.word_problems("D4", 1, 1)


def test_the_layer_is_what_pytorch_builds_around_our_operator():
    torch.manual_seed(0)
    shapes = {
        "x": (9, 6),
        "w_q": (1, 4, 6),
        "w_k": (2, 1, 4, 6),
        "w_v": (2, 2, 3, 6),
        "w_beta": (2, 2, 6),
        "w_g": (2, 6),
        "A_log": (2,),
        "dt_bias": (2,),
        "conv_k": (2, 1, 4, 4),
        "norm": (3,),
        "w_gate": (2, 3, 6),
        "w_o": (6, 2, 3),
    }
    w = {name: (torch.randn(shape) / 2).requires_grad_() for name, shape in shapes.items()}

    def project(name):
        return w["x"] @ w[name].flatten(0, -2).T

    k = functional.conv1d(
        functional.pad(project("w_k").T, (3, 0)), w["conv_k"].view(8, 1, 4), groups=8
    ).T
    o, _ = assay.ops.delta_product(
        functional.silu(project("w_q")).view(9, 1, 4),
        functional.silu(k).reshape(18, 1, 4),
        functional.silu(project("w_v")).view(18, 2, 3),
        -w["A_log"].exp() * functional.softplus(project("w_g") + w["dt_bias"]),
        2 * project("w_beta").sigmoid().view(18, 2),
        l2norm=True,
    )
    y = (
        functional.rms_norm(o, [3], w["norm"], 1e-5).flatten(1) * functional.silu(project("w_gate"))
    ) @ w["w_o"].flatten(1).T
    d_y = torch.randn_like(y)
    y.backward(d_y)
    found = assay.reference.layer(**w, d_y=d_y, silu_v=True, double_beta=True)
    for name, expected in (
        {"y": y.detach()} | {f"d_{name}": x.grad for name, x in w.items()}
    ).items():
        np.testing.assert_allclose(found[name], expected, rtol=1e-3, atol=1e-4, err_msg=name)


def test_the_example_trains_and_leaves_inputs_for_the_checker(command):
    example = ROOT / "examples/word_problem.py"
    subprocess.run(
        [sys.executable, example, "train", "S3", "--steps", "4", "--batch", "1"], check=True
    )
    assert len(json.loads(Path("runs/S3-n2.json").read_text())["accuracy"]) == 512
    assert (
        command(
            "check", "delta-prefill-cpu-chunked", "--inputs", "runs/S3-n2.safetensors"
        ).returncode
        == 0
    )
