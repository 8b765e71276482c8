"""Judges one exhibit in the release that is on the path, and writes what was found as JSON.

usage: visit.py EXHIBIT FILE
"""

import json
import sys
from pathlib import Path
from typing import Any

import assay
import torch
import triton_interpreter
from assay._autotune import Candidates
from assay._check import Kernel
from catalogue import EXHIBITS
from exhibit import HAS_GPU, Exhibit
from torch.utils._pytree import tree_leaves


def _results(function: Any, exhibit: Exhibit) -> list[torch.Tensor]:
    """The outputs on the example, and then the gradients from a `randn` upstream."""
    torch.manual_seed(0)
    example = exhibit.example()
    outputs = tree_leaves(function(*example))
    inputs = [x for x in tree_leaves(example) if torch.is_tensor(x) and x.requires_grad]
    upstream = [torch.randn(x.shape).to(x) for x in outputs]
    return [*outputs, *(torch.autograd.grad(outputs, inputs, upstream) if inputs else ())]


def _usual_tests(exhibit: Exhibit) -> dict[str, str]:
    with Candidates().choosing(0):  # Tuning would take minutes, and needs a GPU.
        found, wanted = _results(exhibit.kernel, exhibit), _results(exhibit.reference, exhibit)
    verdicts = {}
    for name, limits in (("assert_close", {}), ("kernelbench", {"atol": 1e-2, "rtol": 1e-2})):
        try:
            torch.testing.assert_close(
                [x.to(y) for x, y in zip(found, wanted, strict=True)], wanted, **limits
            )
            verdicts[name] = "passed"
        except AssertionError:
            verdicts[name] = "failed"
    return verdicts


def visit(exhibit: Exhibit) -> dict[str, Any]:
    keywords: dict[str, Any] = {"reference": exhibit.reference, "example": exhibit.example}
    is_interpreted = not HAS_GPU and exhibit.package != "transformers"
    families = []
    if is_interpreted:
        triton_interpreter.enable()
        # It takes milliseconds for each block of a grid, so minutes for a stretched axis.
        families = [x for x in Kernel(exhibit.kernel, keywords).families() if "stretch-" not in x]
    usual = _usual_tests(exhibit)
    report = assay.check(exhibit.kernel, families=families, failures=None, verbose=True, **keywords)
    return {
        "assay": report.status,
        "failing": [family["name"] for family in report.details["families"] if family["failed"]],
        "on": "the interpreter" if is_interpreted else report.details["device"],
        "report": str(report),
        **usual,
    }


if __name__ == "__main__":
    name, file = sys.argv[1:]
    Path(file).write_text(json.dumps(visit(EXHIBITS[name]), indent=1))
