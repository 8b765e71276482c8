"""`assay evaluate`: what each state format costs a whole model in quality."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence

from assay import _native
from assay._evaluate import report
from assay._evaluate.text import LONGEST, read_text
from assay._native import InputError
from assay._sources import imported_files

_EXAMPLES = """Examples:
  assay evaluate Qwen/Qwen3.5-0.8B --text book.txt
  assay evaluate my-model --text book.txt --scheme pace-4 --scheme pace-4:period=16"""


def _at_least(least: int) -> Callable[[str], int]:
    def count(word: str) -> int:
        if not least <= int(word) < 2**31:
            raise argparse.ArgumentTypeError(f"{word} is not from {least} to {2**31 - 1}")
        return int(word)

    return count


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "assay evaluate",
        description="Measure a whole model's quality with each way to round its states",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("model", metavar="MODEL", help="A name on the Hugging Face hub, or a folder")
    add("--text", required=True, metavar="FILE", help="What is scored, in UTF-8")
    add(
        "--scheme",
        action="append",
        default=[],
        metavar="NAME[:PART=VALUE,...]",
        help="As for assay drift, and may be repeated. Default: the named ones that fit the model",
    )
    add("--calibration", metavar="FILE", help="To rank heads and rows on. Default: later text")
    add("--windows", type=_at_least(2), default=8, metavar="N", help="To score. Default: 8")
    add(
        "--length",
        type=_at_least(2),
        metavar="N",
        help=f"Tokens in a window. Default: {LONGEST}, or what the text allows",
    )
    add("--prompt", type=_at_least(0), default=0, metavar="N", help="Tokens to prefill, unscored")
    add(
        "--emulate",
        action=argparse.BooleanOptionalAction,
        help="Whether to emulate the schemes that have kernels too. Default: only on a CPU",
    )
    add("--device", choices=["cpu", "cuda"], help="Default: cuda, if there is one")
    add(
        "--dtype",
        choices=["float32", "bfloat16", "float16"],
        help="The model's. Default: float32 on a CPU, and otherwise as it was saved",
    )
    add("--json", default="evaluation.json", metavar="FILE", help="Default: %(default)s; '': none")
    add("--plot", default="evaluation.svg", metavar="FILE", help="Default: %(default)s; '': none")
    return parser


def _run(plan: argparse.Namespace) -> None:
    schemes = [_native.Scheme(name) for name in dict.fromkeys(plan.scheme)]
    if os.path.splitext(plan.plot)[1].lower() not in ("", ".svg"):
        raise InputError(f"{plan.plot}: the plot is SVG, so its name must end in .svg")
    text = read_text(plan.text)
    calibration = None if plan.calibration is None else read_text(plan.calibration)

    # These import PyTorch, which takes seconds. Slips in the arguments need not wait for that.
    from assay._evaluate.model import files_of
    from assay._evaluate.study import evaluate

    inputs = [plan.text, plan.calibration or "", *files_of(plan.model), *imported_files()]
    _native.require_safe_outputs([plan.json, plan.plot], inputs)
    evaluation = evaluate(plan, schemes, text, calibration)
    print(report.to_text(evaluation))
    for label, path, form in (
        ("figures", plan.json, report.to_json),
        ("plot", plan.plot, report.to_svg),
    ):
        if path:
            _native.write_text(path, form(evaluation))
            print(f"{label}: {report.printable(path)}")


def main(words: Sequence[str]) -> int:
    try:
        _run(_parser().parse_args(words))
    except InputError as error:
        print(f"assay: {error}", file=sys.stderr)
        return 2
    return 0
