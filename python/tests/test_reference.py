import subprocess
import sys
from pathlib import Path

import assay
import numpy as np
import pytest
import torch
from torch_kernels import token_loop


def inputs(dtype=torch.float64):
    torch.manual_seed(0)
    return {
        "q": torch.randn(40, 2, 8).to(dtype),
        "k": torch.randn(120, 2, 8).to(dtype),
        "v": torch.randn(120, 4, 5).to(dtype),
        "beta": 2 * torch.rand(120, 4).to(dtype),
        "g": -torch.rand(40, 4).to(dtype),
        "initial_state": torch.randn(3, 4, 8, 5).to(dtype),
        "cu_seqlens": torch.tensor([0, 7, 7, 40]),
    }


def test_equals_a_float64_token_loop():
    o, state = token_loop(**inputs(), l2norm=True, scale=0.3)
    outputs = assay.reference.run("delta.prefill", **inputs(), l2norm=True, scale=0.3)
    np.testing.assert_allclose(outputs["o"], o, rtol=0, atol=1e-12)
    np.testing.assert_allclose(outputs["final_state"], state, rtol=0, atol=1e-12)


def test_reads_any_type_layout_and_framework():
    narrow = inputs(torch.bfloat16)
    others = {name: x.double().numpy() for name, x in narrow.items()}
    others["cu_seqlens"] = [0, 7, 7, 40]
    others["q"] = others["q"][::-1].copy()[::-1]
    narrow["v"] = narrow["v"].mT.contiguous().mT.requires_grad_()
    results = [
        assay.reference.run("delta.prefill", **x, l2norm=True, scale=None) for x in (narrow, others)
    ]
    assert results[0]["o"].dtype == np.float64
    np.testing.assert_array_equal(results[0]["o"], results[1]["o"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"beta": torch.rand(119, 4)}, r"beta has shape \[119, 4\]"),
        ({"cu_seqlens": [0, 9, 7, 40]}, "cu_seqlens falls from 9 to 7"),
        ({"cu_seqlens": [0, 7, 7, 41]}, "cu_seqlens ends at 41"),
        ({"q": None}, "q is missing"),
        ({"q": "text"}, "q is a str"),
        ({"q": torch.zeros(40, 2, 8, dtype=torch.complex64)}, "q has an element type"),
        ({"scael": 1.0}, "unknown option scael"),
    ],
)
def test_names_bad_input(change, message):
    with pytest.raises(assay.InputError, match=message):
        assay.reference.run("delta.prefill", **inputs() | change)


def test_is_five_times_as_fast_as_a_token_loop_on_one_core():
    script = Path(__file__).parents[2] / "bench" / "reference_speed.py"
    run = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert float(run.stdout.split()[-1]) >= 5, run.stdout
