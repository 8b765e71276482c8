"""What a test suite sets for all of PyTorch must not change what is inferred, drawn or found."""

from contextlib import contextmanager
from functools import partial

import assay
import pytest
import torch
import torch.nn.functional as F
from assay._torch_reference.modes import by_default


@contextmanager
def deterministic():
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


# Nothing can be read from the meta device, so it shows every tensor that a GPU would get.
SETTINGS = {
    "device": partial(torch.device, "meta"),
    "bf16": partial(by_default, torch.bfloat16),
    "fp64": partial(by_default, torch.float64),
    "no_grad": torch.no_grad,
    "inference": torch.inference_mode,
    "deterministic": deterministic,
}


def loss(x, table, labels, keep):
    logits = (x * keep).clamp(max=0.3) @ table.T
    return F.cross_entropy(logits, labels), (x > 0.1).sum(-1)


def recurrence(x, gate, cos):
    state, states = x[0] * 0, []
    for row, decay in zip(x * cos, gate, strict=True):
        states.append(state := state * decay.exp() + row)
    return torch.stack(states)


def example_of(reference):
    torch.manual_seed(0)
    x = torch.randn(10, 16, requires_grad=True)
    if reference is loss:
        return x, torch.rand(7, 16), torch.randint(7, (10,)), torch.rand(10, 16) < 0.5
    return x, -torch.rand(10, 16), torch.randn(10, 8).repeat(1, 2)


def findings(reference, example):
    families = ["ordinary", "amplitudes"]
    details = assay.check(
        reference, reference=reference, example=example, families=families
    ).details
    scores = [(x["name"], x["passed"], x["worst_budgets"]) for x in details["families"]]
    return details["status"], details["notes"], details["extent"], scores


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("reference", [loss, recurrence])
def test_the_report_is_the_same(reference, setting):
    example = example_of(reference)
    expected = findings(reference, example)
    assert expected[0] == "passed"
    with SETTINGS[setting]():
        assert findings(reference, example) == expected
