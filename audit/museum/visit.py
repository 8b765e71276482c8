"""Judges one exhibit in the release that is on the path, and writes what was found as JSON.

usage: EXHIBIT=NAME visit.py FILE
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import subject
import torch
from assay._autotune import Candidates
from assay._check import Kernel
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
    with Candidates(HAS_GPU).choosing(0):  # Tuning would take minutes, and needs a GPU.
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


def _check(report: Path) -> dict[str, Any]:
    """By the command, whose worker survives a kernel that crashes."""
    words = [sys.executable, "-m", "assay", "check", f"{subject.__file__}:kernel"]
    words += [f"--{part}={subject.__file__}:{part}" for part in ("reference", "example")]
    words += ["--verbose", "--json", str(report), "--failures", ""]
    if subject.is_interpreted:
        # It takes milliseconds for each block of a grid, so minutes for a stretched axis.
        keywords = {"reference": subject.reference, "example": subject.example}
        families = Kernel(subject.kernel, keywords).families()
        words += [f"--family={name}" for name in families if "stretch-" not in name]
        words += ["--timeout", "30m"]
    with report.with_suffix(".txt").open("w") as text:
        subprocess.run(words, stdout=text)
    details: dict[str, Any] = json.loads(report.read_text())["reports"][0]
    return details


def visit(file: Path) -> None:
    details = _check(file.with_suffix(".report.json"))
    found = {
        "assay": details["status"],
        "failing": [family["name"] for family in details["families"] if family["failed"]],
        "on": "the interpreter" if subject.is_interpreted else details["device"],
    }
    file.write_text(json.dumps(found | _usual_tests(subject.exhibit), indent=1))


if __name__ == "__main__":
    visit(Path(sys.argv[1]))
