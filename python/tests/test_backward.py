import assay
import numpy as np
import pytest
import torch
import torch_kernels
from transformers.models.qwen3_5 import modeling_qwen3_5 as qwen

OP = {"op": "delta.backward", "precision": "fp32"}
QUICK = ["options", "updates", "empty", "head-groups"]


def test_passes_autograd_through_transformers():
    report = assay.check(
        qwen.torch_chunk_gated_delta_rule,
        op="delta.backward",
        like="transformers",
        # Batches that pass a GPU's grid limit would take most of the time. audit/run has them.
        domain={"sequences": {"max": 1000}},
        strict=True,
    )
    assert report, str(report)


def test_finds_a_lost_gradient_in_any_differentiable_function():
    def function(q, k, v, **rest):
        return qwen.torch_chunk_gated_delta_rule(q, k.detach(), v, **rest)

    report = assay.check(function, op="delta.backward", like="transformers", families="ordinary")
    assert report.failures[0].tensor == "d_k"
    assert "1 token" in report.failures[0].smallest_case


def test_passes_a_function_that_returns_the_gradients():
    def explicit(d_o, **arguments):
        found = assay.reference.run("delta.backward", d_o=d_o, **arguments)
        return {
            name: torch.from_numpy(x).to(arguments[name[2:]].dtype) for name, x in found.items()
        }

    report = assay.check(explicit, **OP, families=QUICK, strict=True)
    assert report, str(report)


def test_the_reference_agrees_with_finite_differences_of_a_loop_in_pytorch():
    torch.manual_seed(0)
    shapes = {
        "q": (4, 1, 3),
        "k": (8, 1, 3),
        "v": (8, 2, 2),
        "beta": (8, 2),
        "g": (4, 2),
        "initial_state": (1, 2, 3, 2),
    }
    inputs = {name: torch.rand(shape, dtype=torch.float64) for name, shape in shapes.items()}
    d_o = torch.randn(4, 2, 2, dtype=torch.float64)
    gradients = assay.reference.run("delta.backward", **inputs, d_o=d_o, l2norm=True)
    for name, x in inputs.items():
        step = 1e-6 * torch.randn_like(x)
        above, below = (
            torch_kernels.token_loop(**inputs | {name: x + s}, l2norm=True)[0]
            for s in (step, -step)
        )
        expected = float(((above - below) * d_o).sum()) / 2
        assert np.vdot(gradients[f"d_{name}"], step.numpy()) == pytest.approx(expected, rel=1e-6)
