"""Rewrites the tables of README.md and the manual, and the chart of speed, from bench/results."""

import argparse
import json
import statistics
import sys
from collections import defaultdict
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[1]
RESULTS = ROOT / "bench/results"
README = ROOT / "README.md"
PAGE = ROOT / "docs/performance.md"
MODELS = ROOT / "docs/models.md"
CHART = ROOT / "docs/performance.svg"
END = "<!-- bench/chart.py: end -->\n"


class Library(NamedTuple):
    name: str
    colour: str


LIBRARIES = {
    "assay": Library("assay", "#0072b2"),
    "flashinfer": Library("FlashInfer", "#e69f00"),
    "flash_qla": Library("FlashQLA", "#009e73"),
    "fla": Library("FLA", "#cc79a7"),
}
KINDS = {
    "training": "forward and backward",
    "forward": "forward",
    "product": "DeltaProduct, forward",
    "decode": "one token",
}

# What bench/peers.py stores: by shape, its kind and sizes, and each library's figures.
Shapes = dict[str, dict[str, Any]]


def read(name: str) -> Any:
    return json.loads((RESULTS / name).read_text(encoding="utf-8"))


def microseconds(time: float) -> str:
    return f"{time:.{1 if time < 20 else 0}f}"


def is_inconclusive(figures: dict[str, Any]) -> bool:
    """Nothing is wrong, but rounding alone could swamp some output."""
    return ": inconclusive: " in figures.get("verdict", "")


def is_sound(figures: dict[str, Any]) -> bool:
    return figures.get("verdict") == "passes" or is_inconclusive(figures)


def device_times(shape: dict[str, Any]) -> dict[str, float]:
    """Of the libraries that did not fail: in a CUDA graph, where one could be captured."""
    return {
        library: figures.get("graph", figures["events"])
        for library, figures in shape["libraries"].items()
        if is_sound(figures)
    }


def peer_table(shapes: Shapes) -> str:
    def cell(shape: dict[str, Any], library: str) -> str:
        if (time := device_times(shape).get(library)) is not None:
            return microseconds(time) + (
                "†" if is_inconclusive(shape["libraries"][library]) else ""
            )
        return "fails" if "verdict" in shape["libraries"].get(library, {}) else ""

    timed = [
        (library, figures)
        for shape in shapes.values()
        for library, figures in shape["libraries"].items()
        if "verdict" in figures
    ]
    versions = {library: figures["version"] for library, figures in timed}
    columns = [library for library in LIBRARIES if library in versions]
    titles = [
        "assay" if library == "assay" else f"{LIBRARIES[library].name} {versions[library]}".strip()
        for library in columns
    ]
    cards = " and ".join(sorted({figures["card"] for _, figures in timed}))
    runs = len({figures["run"] for _, figures in timed})
    lines = [
        f"Median µs on an {cards}, in {'one run' if runs == 1 else f'{runs} runs'}:",
        "",
        f"| | sequences × tokens, key/value heads | {' | '.join(titles)} | fastest peer / ours |",
        "|---|---|" + "--:|" * (len(columns) + 1),
    ]
    for name, shape in shapes.items():
        times = device_times(shape)
        ours = times.pop("assay", None)
        ratio = f"{min(times.values()) / ours:.2f}" if ours and times else ""
        cells = " | ".join(cell(shape, library) for library in columns)
        lines.append(f"| {name} | {KINDS[shape['kind']]}: {shape['shape']} | {cells} | {ratio} |")
    if any(is_inconclusive(figures) for _, figures in timed):
        lines += ["", "† Nothing failed, but the verdict on one output is inconclusive."]
    return "\n".join(lines) + "\n"


def chart(shapes: Shapes) -> str:
    left, width, bar = 150, 480, 15
    title = "Device time in µs. Each shape has its own scale"
    parts = [f'<text x="10" y="20" font-weight="bold">{title}</text>']
    y = 34
    for shape_name, shape in shapes.items():
        times = device_times(shape)
        parts.append(f'<text x="10" y="{y + 11}" font-weight="bold">{escape(shape_name)}</text>')
        for library, (name, colour) in LIBRARIES.items():
            if (time := times.get(library)) is None:
                continue
            length = width * time / max(times.values())
            parts += [
                f'<text x="{left - 6}" y="{y + 11}" text-anchor="end">{name}</text>',
                f'<rect x="{left}" y="{y}" width="{length:.1f}" height="13" fill="{colour}"/>',
                f'<text x="{left + length + 5:.1f}" y="{y + 11}">{microseconds(time)}</text>',
            ]
            y += bar
        y += 12
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{left + width + 50}" height="{y}"'
        ' font-family="sans-serif" font-size="12">\n<rect width="100%" height="100%" fill="white"/>'
    )
    return "\n".join([head, *parts, "</svg>\n"])


def store_medians(files: list[Path]) -> None:
    """From the JSON of `assay bench`. What these files lack stays."""
    stored = read("workloads.json")
    for file in files:
        document = json.loads(file.read_text())
        samples = defaultdict(list)
        for run in document["benchmarks"]:
            if run["run_type"] == "iteration":
                kernel, workload = run["name"].split("/")[:2]
                samples[f"{workload}/{kernel}"].append(run)
        for name, runs in samples.items():
            stored[name] = {
                "card": document["context"]["card"],
                "time": round(statistics.median(run["real_time"] for run in runs), 1),
                "floor": round(runs[0]["floor_us"], 1),
            }
    rows = ",\n".join(f" {json.dumps(name)}: {json.dumps(x)}" for name, x in sorted(stored.items()))
    (RESULTS / "workloads.json").write_text(f"{{\n{rows}\n}}\n")


def workload_table() -> str:
    stored = read("workloads.json")
    cards = " and ".join(sorted({x["card"] for x in stored.values()}))
    lines = [f"Median µs on an {cards}:", "", "| workload | kernel | time | floor |"]
    lines.append("|---|---|--:|--:|")
    for name, x in stored.items():
        workload, kernel = name.split("/")
        times = " | ".join(microseconds(x[key]) for key in ("time", "floor"))
        lines.append(f"| {workload} | `{kernel}` | {times} |")
    return "\n".join(lines) + "\n"


def curve() -> str:
    """The table of bench/pace_decode.py."""
    document = read("pace-curve.json")
    times: dict[str, dict[str, float]] = defaultdict(dict)
    for run in document["benchmarks"]:
        sequences, name = run["name"].split("/")
        times[sequences][name] = run["real_time"]
    names = list(times["1"])
    lines = [
        f"Mean µs of a decode step over whole periods, on one {document['context']['card']}:",
        "",
        f"| sequences | {' | '.join(names)} |",
        "|---|" + "--:|" * len(names),
    ]
    for sequences, row in times.items():
        lines.append(f"| {sequences} | {' | '.join(f'{row[name]:.1f}' for name in names)} |")
    return "\n".join(lines) + "\n"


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
        if peer not in ("torch.compile", "torch.optim", "liger"):
            continue
        for ours in (x for x in narrow if x.partition("/assay")[0] == subject):
            title = ours.replace("/assay", "").replace("/", ", ")
            times = narrow[ours]["real_time"], run["real_time"]
            lines.append(
                f"| {title} | {times[0]:.0f} | {peer} | {times[1]:.0f}"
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


def store_table(name: str, caption: str, rows: list[dict[str, str]]) -> None:
    """For a table that its script has put into words. Each row maps the headings to its cells."""
    text = json.dumps({"caption": caption, "rows": rows}, indent=1, ensure_ascii=False)
    (RESULTS / f"{name}.json").write_text(text + "\n", encoding="utf-8")
    print(stored_table(name))


def stored_table(name: str) -> str:
    table = read(f"{name}.json")
    headings = list(table["rows"][0])
    head, *rows = (f"| {' | '.join(x)} |" for x in [headings, *map(dict.values, table["rows"])])
    rule = "|---|" + "--:|" * (len(headings) - 1)
    return "\n".join([table["caption"], "", head, rule, *rows]) + "\n"


def replaced(page: str, section: str, text: str) -> str:
    begin = f"<!-- bench/chart.py: {section} -->\n"
    before, rest = page.split(begin)
    return before + begin + text + END + rest.split(END, 1)[1]


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only fail if they are out of date")
    parser.add_argument(
        "timings", nargs="*", type=Path, help="files of `assay bench --json`, to take medians from"
    )
    options = parser.parse_args(arguments)
    if options.timings:
        store_medians(options.timings)
    shapes = read("peers.json")
    page = PAGE.read_text(encoding="utf-8")
    for section, text in (
        ("workloads", workload_table()),
        ("pace", curve()),
        ("ncp", ncp_tables()),
        ("layer-parts", stored_table("layer-parts")),
    ):
        page = replaced(page, section, text)
    readme = replaced(README.read_text(encoding="utf-8"), "peers", peer_table(shapes))
    models = MODELS.read_text(encoding="utf-8")
    for section in ("token-time", "layer-training"):
        models = replaced(models, section, stored_table(section))
    for path, text in {README: readme, PAGE: page, MODELS: models, CHART: chart(shapes)}.items():
        if not options.check:
            path.write_text(text, encoding="utf-8")
        elif path.read_text(encoding="utf-8") != text:
            print(f"{path} is out of date: run bench/chart.py", file=sys.stderr)
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
