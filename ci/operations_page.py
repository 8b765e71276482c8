"""Rewrites docs/operations.md from what `assay list` says of the operations' descriptions."""

import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

PAGE = Path(__file__).resolve().parents[1] / "docs/operations.md"
TEMPLATE = """\
# Operations

<!-- ci/operations_page.py writes this page. -->

`--op` names one of these. Each has an exact reference, families of hard inputs, planted faults and
[golden vectors](golden.md), and `assay list OP` prints its whole description. For any
other operation, [give a PyTorch reference](any-operation.md).

These work on a recurrent state. [The delta rule](delta.md) and [PACE](pace.md) define them.

| operation | computes |
|---|---|
{recurrent}

[The delta rule](delta.md#the-layer) and [NCP's operations](ncp-operations.md) define the rest. A
tensor with `?` is optional, and an option's default follows it. A † marks those that have a
backward operation.

| operation | computes | takes | gives |
|---|---|---|---|
{others}

## Presets

`--like` names one of these. Most serve the backward operation too.

| preset | operation | is for |
|---|---|---|
{presets}

PACE's operations have a preset for each [scheme](drift.md#schemes) that they can take:
{schemes}.
"""


class Operation(NamedTuple):
    name: str
    summary: str
    sections: dict[str, list[tuple[str, str]]]


def described() -> list[Operation]:
    words = [sys.executable, "-m", "assay", "list", "--verbose"]
    operations: list[Operation] = []
    rows: list[tuple[str, str]] = []
    for line in subprocess.check_output(words, text=True).splitlines():
        name, _, text = line.strip().partition(" ")
        depth = len(line) - len(line.lstrip())
        if depth == 0:
            operations.append(Operation(name.removesuffix(":"), text, defaultdict(list)))
        elif depth == 2:
            rows = operations[-1].sections[line.strip()]
        elif depth == 4:
            rows.append((name, text.strip()))
    return operations


def tensors(rows: list[tuple[str, str]]) -> list[str]:
    spelt: dict[str, str] = {}
    for name, text in rows:
        axes = "".join(re.findall(r"\[.*\]", text)).replace(" ", "")
        spelt.setdefault(name, f"`{name}{'?' * ('with ' in text)}{axes}`")
    return list(spelt.values())


def row_of(operation: Operation, title: str) -> str:
    sections = operation.sections
    in_place = tensors(sections["updated in place"])
    options = [f"`{name}{text.replace('by default ', '=')}`" for name, text in sections["options"]]
    takes = ", ".join([*in_place, *tensors(sections["inputs"]), *options])
    gives = ", ".join(tensors(sections["outputs"])) or "updates in place"
    return f"| {title} | {operation.summary} | {takes} | {gives} |"


def page() -> str:
    operations = described()
    names = {operation.name for operation in operations}
    recurrent, others, presets = [], [], []
    schemes: dict[str, str] = {}
    for operation in operations:
        name, summary, sections = operation
        if name.endswith("_backward"):
            continue
        # Their descriptions leave the shapes and the options to code of their own.
        if (
            name.startswith("pace.")
            or "d_o" in dict(sections["inputs"])
            or "o" in dict(sections["outputs"])
        ):
            recurrent.append(f"| `{name}` | {summary} |")
        else:
            others.append(row_of(operation, f"`{name}`" + "†" * (f"{name}_backward" in names)))
        if name.startswith("pace."):
            schemes |= dict(sections["presets"])
        elif not name.endswith("backward"):
            presets += [
                f"| `{preset}` | `{name}` | {text} |" for preset, text in sections["presets"]
            ]
    return TEMPLATE.format(
        recurrent="\n".join(recurrent),
        others="\n".join(others),
        presets="\n".join(presets),
        schemes=", ".join(f"`{scheme}`" for scheme in schemes),
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
