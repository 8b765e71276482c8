"""An evaluation as a table, as JSON and as a plot."""

import json
import math
from pathlib import Path
from typing import Any

from assay import _native

# As docs/models.md describes it.
Evaluation = dict[str, Any]
_FORMAT = {"format": "assay-evaluation", "version": 1}


def printable(text: str) -> str:
    """A file's name may hold a terminal's escapes, or bytes that are no text."""
    return "".join(x if x.isprintable() else "\N{REPLACEMENT CHARACTER}" for x in text)


def _interval(estimate: dict[str, float], form: str, origin: float = 0) -> str:
    if not math.isfinite(estimate["value"]):
        return "not finite"
    value, low, high = (format(estimate[x] - origin, form) for x in ("value", "low", "high"))
    return f"{value} [{low}, {high}]"


def _row(scheme: dict[str, Any]) -> list[str]:
    return [
        printable(scheme["name"]) + "*" * scheme["emulated"],
        f"{scheme['bits']:.2f}",
        f"{scheme['sequence_bytes']:,}",
        _interval(scheme["perplexity"], ".5g"),
        _interval(scheme["perplexity_ratio"], "+.2%", 1),
        _interval(scheme["kl"], ".2g"),
        _interval(scheme["top1"], ".1%"),
    ]


def _subject(evaluation: Evaluation) -> str:
    model, text = evaluation["model"], evaluation["text"]
    return printable(
        f"{model['name']} in {model['dtype']}, on {text['windows']} windows of "
        f"{text['length']} tokens of {text['file']}"
    )


def to_text(evaluation: Evaluation) -> str:
    schemes = evaluation["schemes"]
    rows = [["scheme", "bits", "bytes/seq", "perplexity", "change", "KL", "top-1"]]
    rows += map(_row, schemes)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        _subject(evaluation),
        f"unrounded perplexity {_interval(evaluation['unrounded']['perplexity'], '.5g')}",
        "",
        *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows),
        "",
        f"Brackets hold {evaluation['confidence']:.0%} intervals, over the windows.",
    ]
    if any(scheme["emulated"] for scheme in schemes):
        lines.append("* emulated")
    return "\n".join(lines + [f"note: {printable(note)}" for note in evaluation["notes"]])


def to_json(evaluation: Evaluation) -> str:
    """A figure that is not finite becomes null."""
    finite = json.loads(json.dumps(_FORMAT | evaluation), parse_constant=lambda _: None)
    return json.dumps(finite, indent=1) + "\n"


def is_report(file: Path) -> bool:
    """Whether `to_json` wrote it."""
    start = json.dumps(_FORMAT, indent=1).partition(",")[0].encode()
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return stream.read(len(start)) == start


def to_svg(evaluation: Evaluation) -> str:
    # The axes are logarithmic, so a scheme that hardly differs would squeeze the rest together.
    negligible = 1e-9
    schemes, note = evaluation["schemes"], _subject(evaluation) + "."
    shown = [x for x in schemes if x["kl"]["value"] >= negligible] or schemes
    if hidden := [x["name"] for x in schemes if x not in shown]:
        note += f" KL below {negligible:g}, or not finite: {', '.join(hidden)}."
    charts = [
        ("KL divergence, nats a token", [x["kl"]["value"] for x in shown]),
        ("Top-1 disagreement, %", [100 * (1 - x["top1"]["value"]) for x in shown]),
        ("Perplexity", [x["perplexity"]["value"] for x in shown]),
    ]
    points = [(x["name"] + " (emulated)" * x["emulated"], x["bits"]) for x in shown]
    return _native.plot_against_bits("Quality against bits", note, points, charts)
