"""Rewrites the tables and the chart of docs/performance.md from bench/results."""

import argparse
import json
import statistics
import sys
from collections import defaultdict
from html import escape
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
RESULTS = ROOT / "bench/results"
PAGE = ROOT / "docs/performance.md"
CHART = ROOT / "docs/performance.svg"
END = "<!-- bench/chart.py: end -->\n"


class Kernel(NamedTuple):
    labels: tuple[str, ...]  # In the results.
    name: str
    colour: str
    is_peer: bool = False


OURS = (
    "delta-prefill",
    "delta-decode",
    "assay.ops:chunk_gated_delta_product",
    "pace-prefill",
    "pace-decode",
)
KERNELS = [
    Kernel(OURS, "assay", "#0072b2"),
    Kernel(("delta-prefill-precise",), "assay, precise", "#56b4e9"),
    Kernel(("delta-backward",), "assay, backward alone", "#56b4e9"),
    Kernel(("pace-pack",), "pack", "#56b4e9"),
    Kernel(("pace-unpack",), "unpack", "#56b4e9"),
    Kernel(("pace-quantize",), "plain, there and back", "#56b4e9"),
    Kernel(("pace-dequantize",), "plain, back", "#56b4e9"),
    Kernel(("flashinfer",), "FlashInfer 0.6.9", "#e69f00", is_peer=True),
    Kernel(("flashqla",), "FlashQLA 0.1.3", "#009e73", is_peer=True),
    Kernel(("fla", "fla-product"), "FLA 0.5.2", "#cc79a7", is_peer=True),
    Kernel(("floor",), "floor", "#999999"),
]
# A workload's first letter says which table has it.
TITLES = {"B": "forward and backward", "D": "decode", "Q": "rounding whole states"}
CHARTED = ["P1", "P2", "P3", "P4", "P5"]

Times = dict[str, dict[str, float]]


def read_times(files: list[Path]) -> tuple[Times, dict[str, str]]:
    """Median microseconds by workload and kernel, and the last file's context."""
    samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for file in files:
        document = json.loads(file.read_text())
        for run in document["benchmarks"]:
            if run["run_type"] == "iteration":
                label, workload = run["name"].split("/")[:2]
                samples[workload][label].append(run["real_time"])
                samples[workload]["floor"].append(run["floor_us"])
    times = {
        workload: {
            name: min(statistics.median(by_label[label]) for label in labels if label in by_label)
            for labels, name, *_ in KERNELS
            if by_label.keys() & labels
        }
        for workload, by_label in samples.items()
    }
    return times, document["context"]


def table(title: str, times: Times) -> list[str]:
    def cell(row: dict[str, float], kernel: Kernel) -> str:
        if (time := row.get(kernel.name)) is None:
            return ""
        ratio = f" ({time / row['assay']:.2f}×)" if kernel.is_peer else ""
        return f"{time:.{1 if time < 10 else 0}f}{ratio}"

    kernels = [kernel for kernel in KERNELS if any(kernel.name in row for row in times.values())]
    lines = [
        "",
        f"| {title} | {' | '.join(kernel.name for kernel in kernels)} |",
        "|---|" + "--:|" * len(kernels),
    ]
    for workload, row in sorted(times.items(), key=lambda item: (item[0] not in CHARTED, item[0])):
        lines.append(f"| {workload} | {' | '.join(cell(row, kernel) for kernel in kernels)} |")
    return lines


def curve(file: Path) -> list[str]:
    """The table of bench/pace_decode.py."""
    document = json.loads(file.read_text())
    times: Times = defaultdict(dict)
    for run in document["benchmarks"]:
        sequences, name = run["name"].split("/")
        times[sequences][name] = run["real_time"]
    names = list(times["1"])
    lines = [
        "",
        f"Mean µs of a decode step over whole periods, on one {document['context']['card']}:",
        "",
        f"| sequences | {' | '.join(names)} |",
        "|---|" + "--:|" * len(names),
    ]
    for sequences, row in times.items():
        lines.append(f"| {sequences} | {' | '.join(f'{row[name]:.1f}' for name in names)} |")
    return lines


def ncp_tables() -> str:
    """From the two files of bench/ncp.py."""
    documents = [json.loads((RESULTS / f"ncp-{x}.json").read_text()) for x in ("bf16", "fp32")]
    narrow, wide = ({run["name"]: run for run in x["benchmarks"]} for x in documents)
    context = documents[0]["context"]
    lines = [
        f"Median µs on one {context['card']}, with PyTorch {context['torch']}. A copy reached"
        f" {context['copy_bytes_per_second'] / 1e12:.2f} TB/s.",
        "",
        "| bf16 | assay | peer | its time | over ours |",
        "|---|--:|---|--:|--:|",
    ]
    rows: dict[str, list[str]] = defaultdict(lambda: [""] * 4)
    for name, run in narrow.items():
        subject, _, peer = name.rpartition("/")
        if peer in ("torch.compile", "torch.optim", "liger"):
            ours = narrow.get(subject) or narrow[f"{subject}/assay"]
            times = ours["real_time"], run["real_time"]
            lines.append(
                f"| {subject.replace('/', ', ')} | {times[0]:.0f} | {peer} | {times[1]:.0f}"
                f" | {times[1] / times[0]:.2f}× |"
            )
    for first, runs in ((0, narrow), (2, wide)):
        for name, run in runs.items():
            if "floor" in run:
                row = rows[name.replace("_backward", "").replace("/", ", ")]
                share = run["floor"] / run["real_time"]
                row[first + ("_backward" in name)] = f"{run['real_time']:.0f} ({share:.0%})"
    lines += [
        "",
        "| with the share of a copy's speed | bf16 | backward | fp32 | backward |",
        "|---|" + "--:|" * 4,
        *(f"| {name} | {' | '.join(cells)} |" for name, cells in rows.items()),
    ]
    return "\n".join(lines) + "\n"


def replaced(page: str, section: str, text: str) -> str:
    begin = f"<!-- bench/chart.py: {section} -->\n"
    before, rest = page.split(begin)
    return before + begin + text + END + rest.split(END, 1)[1]


def tables(times: Times, context: dict[str, str]) -> str:
    lines = [
        f"Median µs on one {context['card']}, driver {context['driver']}. A copy reached",
        f"{context['copy_tb_per_s']} TB/s, and a product {context['matrix_tflop_per_s']} TFLOP/s."
        " In brackets: a peer's time over ours.",
    ]
    by_title: dict[str, Times] = defaultdict(dict)
    for workload, row in times.items():
        by_title[TITLES.get(workload[0], "forward")][workload] = row
    for title in ("forward", *TITLES.values()):
        if title in by_title:
            lines += table(title, by_title[title])
    lines += curve(RESULTS / "pace-curve.json")
    return "\n".join(lines) + "\n"


def chart(times: Times, card: str) -> str:
    left, width, bar = 150, 480, 15
    longest = max(time for workload in CHARTED for time in times[workload].values())
    parts = [f'<text x="10" y="20" font-weight="bold">Median µs on one {escape(card)}</text>']
    y = 34
    for workload in CHARTED:
        parts.append(f'<text x="10" y="{y + 11}" font-weight="bold">{workload}</text>')
        for _, name, colour, _ in KERNELS:
            if (time := times[workload].get(name)) is None:
                continue
            length = width * time / longest
            parts += [
                f'<text x="{left - 6}" y="{y + 11}" text-anchor="end">{name}</text>',
                f'<rect x="{left}" y="{y}" width="{length:.1f}" height="13" fill="{colour}"/>',
                f'<text x="{left + length + 5:.1f}" y="{y + 11}">{time:.0f}</text>',
            ]
            y += bar
        y += 12
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{left + width + 50}" height="{y}"'
        ' font-family="sans-serif" font-size="12">\n<rect width="100%" height="100%" fill="white"/>'
    )
    return "\n".join([head, *parts, "</svg>\n"])


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only fail if they are out of date")
    check = parser.parse_args(arguments).check
    times, context = read_times(sorted(RESULTS.glob("times*.json")))
    page = replaced(PAGE.read_text(encoding="utf-8"), "begin", tables(times, context))
    page = replaced(page, "ncp", ncp_tables())
    for path, text in {PAGE: page, CHART: chart(times, context["card"])}.items():
        if not check:
            path.write_text(text, encoding="utf-8")
        elif path.read_text(encoding="utf-8") != text:
            print(f"{path} is out of date: run bench/chart.py", file=sys.stderr)
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
