"""Judges the kernels of pairs.py against their references, and writes RESULTS/by-reference.md.

Each gets a default check. Then each of its outputs and gradients alone is made 5% low, which must
fail. A result that is already there is kept, so several runs may share the pairs between them.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import pairs
import torch
from assay._check import Kernel
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

PAIRS = {name: x for name, x in vars(pairs).items() if isinstance(x, pairs.Pair)}
LOW = 0.95
SETTINGS = {"seed": 0, "huge": False, "strict": False, "failures": ""}


def check(name: str, report: Path, flags: list[str]) -> None:
    """By the command, whose worker survives a kernel that crashes."""
    address = f"{pairs.__file__}:{name}"
    words = [sys.executable, "-m", "assay", "check", f"{address}.kernel", "--verbose", *flags]
    words += [f"--{part}={address}.{part}" for part in ("reference", "example")]
    words += ["--json", str(report), "--failures", str(report.with_name("failures"))]
    with report.with_suffix(".txt").open("w") as text:
        subprocess.run(words, stdout=text)


def caught_when_low(pair: pairs.Pair) -> dict[str, bool]:
    example, low = pair.example(), ""

    def kernel(**given: Tensor) -> Any:
        if low in given:
            given[low] = given[low].view_as(given[low])
            given[low].register_hook(lambda gradient: LOW * gradient)
        outputs, structure = tree_flatten(pair.kernel(**given))
        for i, x in enumerate(outputs):
            if low == f"output {i}":  # Its gradient stays what it was.
                outputs[i] = x - (1 - LOW) * x.detach()
        return tree_unflatten(outputs, structure)

    judged = Kernel(kernel, {"reference": pair.reference, "example": example, "variants": 1})

    def fails(family: str) -> bool:
        # A known failure is not shrunk.
        report = judged.check(SETTINGS, [family], known={family: "low"}, warm_up=False)
        return bool(report.details["families"][0]["known"])

    with torch.no_grad():
        names = [f"output {i}" for i, _ in enumerate(tree_leaves(pair.reference(**example)))]
    caught = {}
    for low in [*names, *(name for name, x in example.items() if x.requires_grad)]:
        caught[low] = fails("ordinary") or fails("example")
    return caught


def row(name: str, report: dict[str, Any], caught: dict[str, bool]) -> str:
    families = report["families"]
    failing = [family["name"] for family in families if family["failed"]]
    shown = ", ".join(failing[:4]) + f" and {len(failing) - 4} more" * (len(failing) > 4)
    worst = max((x["worst_budgets"] for x in families if not x["failed"]), default=0)
    cases = sum(x["passed"] + x["failed"] for x in families)
    # Where the right kernel fails these families too, a low one proves nothing.
    is_telling = caught and not {"ordinary", "example"} & set(failing)
    low = f"{sum(caught.values())} of {len(caught)}" if is_telling else "–"
    return f"| {name} | {report['status']} | {cases} | {worst:.1f} | {low} | {shown} |"


def table(results: Path) -> str:
    lines = ["| pair | verdict | cases | budgets | fail when 5% low | families that fail |"]
    lines.append("|---|---|--:|--:|--:|---|")
    devices = set()
    for name in PAIRS:
        if (file := results / f"{name}.json").exists():
            (report,) = json.loads(file.read_text())["reports"]
            low = file.with_suffix(".low.json")
            lines.append(row(name, report, json.loads(low.read_text()) if low.exists() else {}))
            devices.add(report["device"])
    return "\n".join([*lines, "", f"They ran on: {', '.join(sorted(devices))}.", ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, metavar="RESULTS")
    parser.add_argument("pairs", nargs="*", metavar="PAIR", help="default: all")
    parser.add_argument(
        "--variants", metavar="N", help="each takes a recurrence minutes to compile"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.pairs) - PAIRS.keys():
        parser.error(f"there is no pair {unknown.pop()}: use {', '.join(PAIRS)}")
    results = arguments.results
    results.mkdir(parents=True, exist_ok=True)
    for name in arguments.pairs or PAIRS:
        if not (report := results / f"{name}.json").exists():
            check(name, report, ["--variants", arguments.variants] if arguments.variants else [])
        if not (low := results / f"{name}.low.json").exists():
            low.write_text(json.dumps(caught_when_low(PAIRS[name])))
    (results / "by-reference.md").write_text(table(results))


if __name__ == "__main__":
    main()
