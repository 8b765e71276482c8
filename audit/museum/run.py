"""Scores assay on faults that others shipped: each must fail, and the release that fixed it pass.

It installs each release from the package registry into a folder of its own, and writes
RESULTS/museum.md. A result that is already there is kept, so a run can be resumed. With no GPU,
Triton kernels run in Triton's interpreter, and exhibits that need a GPU are marked as not run.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from catalogue import EXHIBITS
from exhibit import HAS_GPU, Exhibit

Visit = dict[str, Any]
_HEADINGS = [
    "exhibit",
    "releases",
    "fault",
    "assay",
    "`assert_close`",
    "1e-2",
    "families that fail before the fix, and not after",
]


def installed(package: str, version: str, folder: Path) -> Path:
    target = folder / f"{package}-{version}"
    if not target.exists():
        # A kernel library would bring a PyTorch of its own, and transformers needs its own hub.
        alone = [] if package == "transformers" else ["--no-deps", "einops"]
        partial = target.with_name(f"{target.name}.partial")
        command = ["pip", "install", "-q", "--no-compile", "--upgrade", "--target", str(partial)]
        subprocess.run(
            [sys.executable, "-m", *command, *alone, f"{package}=={version}"], check=True
        )
        partial.rename(target)
    return target


def visited(exhibit: Exhibit, version: str, results: Path) -> Visit:
    file = results / f"{exhibit.name}-{version}.json"
    if not file.exists():
        release = installed(exhibit.package, version, results / "releases")
        path = os.pathsep.join(filter(None, [str(release), os.environ.get("PYTHONPATH")]))
        command = [sys.executable, str(Path(__file__).with_name("visit.py")), str(file)]
        run = subprocess.run(
            command, env=os.environ | {"PYTHONPATH": path, "EXHIBIT": exhibit.name}
        )
        if run.returncode != 0:
            return {"assay": f"ended with status {run.returncode}"}
    found: Visit = json.loads(file.read_text())
    return found


def _mended(faulty: Visit, fixed: Visit) -> list[str]:
    """A family that fails in both releases shows another fault, and earns nothing."""
    return [name for name in faulty.get("failing", ()) if name not in fixed.get("failing", [name])]


def _row(exhibit: Exhibit, pair: list[Visit]) -> str:
    verdicts = [
        " → ".join(visit.get(test, "not run") for visit in pair) or "not run"
        for test in ("assay", "assert_close", "kernelbench")
    ]
    families = _mended(*pair) if pair else []
    shown = ", ".join(families[:3]) + f" and {len(families) - 3} more" * (len(families) > 3)
    releases = f"{exhibit.package} {exhibit.faulty} → {exhibit.fixed}"
    return "| " + " | ".join([exhibit.name, releases, exhibit.fault, *verdicts, shown]) + " |"


def table(visits: dict[str, list[Visit]]) -> str:
    pairs = [pair for pair in visits.values() if pair]
    lines = ["| " + " | ".join(_HEADINGS) + " |", "|---" * len(_HEADINGS) + "|"]
    lines += [_row(EXHIBITS[name], pair) for name, pair in visits.items()]
    lines += ["", f"Of the {len(pairs)} pairs that ran:", ""]
    for test, name in zip(("assay", "assert_close", "kernelbench"), _HEADINGS[3:6], strict=True):
        faulty, fixed = (sum(pair[i].get(test) == "failed" for pair in pairs) for i in (0, 1))
        lines.append(f"- {name} fails {faulty} faulty releases, and {fixed} fixed ones.")
    caught = sum(bool(_mended(*pair)) for pair in pairs)
    lines.append(f"- In {caught}, assay has a family that fails before the fix and not after.")
    places = sorted({visit["on"] for pair in pairs for visit in pair if "on" in visit})
    return "\n".join([*lines, "", f"They ran on: {', '.join(places)}.", ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, metavar="RESULTS")
    parser.add_argument("exhibits", nargs="*", metavar="EXHIBIT", help="default: all")
    arguments = parser.parse_args()
    if unknown := set(arguments.exhibits) - EXHIBITS.keys():
        parser.error(f"there is no exhibit {unknown.pop()}: use {', '.join(EXHIBITS)}")
    results = arguments.results.resolve()
    results.mkdir(parents=True, exist_ok=True)
    visits: dict[str, list[Visit]] = {}
    for name in arguments.exhibits or EXHIBITS:
        exhibit = EXHIBITS[name]
        versions = [exhibit.faulty, exhibit.fixed] if HAS_GPU or not exhibit.needs_gpu else []
        visits[name] = [visited(exhibit, version, results) for version in versions]
        print(_row(exhibit, visits[name]), flush=True)
    (results / "museum.md").write_text(table(visits))


if __name__ == "__main__":
    main()
