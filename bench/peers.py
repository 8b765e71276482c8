"""Times our operators beside other libraries' own packages, judges each, and rewrites the tables.

Needs a Hopper GPU, the assay package, and the libraries that docs/performance.md lists. Each
library and shape gets a process. They compile side by side, take turns on the idle card,
and then judge what they computed.
"""

import argparse
import importlib
import json
import multiprocessing
import os
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime, timezone
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import chart
import torch
from peer_cases import FUNCTIONS, SHAPES, call_of, draw, sample_of, verdict

SAMPLES = 31
FLUSHED_BYTES = 256 << 20
# Long enough for the host to enqueue any of the calls before the device starts it.
HEAD_START_CYCLES = 4_000_000

# By shape.
Figures = dict[str, dict[str, Any]]


def device_microseconds(call: Callable[[], object]) -> float:
    """The median time between two events, after L2 has been overwritten."""
    flushed = torch.empty(FLUSHED_BYTES, dtype=torch.uint8, device="cuda")
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    samples = []
    for _ in range(SAMPLES):
        torch.cuda._sleep(HEAD_START_CYCLES)
        flushed.zero_()
        start.record()
        call()
        end.record()
        end.synchronize()
        samples.append(1e3 * start.elapsed_time(end))
    return round(float(statistics.median(samples)), 1)


def eager_microseconds(call: Callable[[], object]) -> float:
    """The mean by the wall clock of calls back to back, so with the host's time if it is longer."""
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(SAMPLES):
        call()
    torch.cuda.synchronize()
    return round(1e6 * (time.perf_counter() - start) / SAMPLES, 1)


def graph_microseconds(call: Callable[[], object]) -> float:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        call()
    return device_microseconds(graph.replay)


def stages(library: str, names: list[str]) -> Iterator[Figures]:
    """Yields what is known after each of three stages: compiling, timing and judging."""
    torch.cuda.set_stream(torch.cuda.Stream())
    figures: Figures = {name: {} for name in names}
    calls, samples = {}, {}
    for name in names:
        inputs = draw(shape := SHAPES[name], "cuda")
        torch.cuda.empty_cache()
        try:
            call = call_of(library, shape, inputs)
            call()  # It may tune itself, and give another configuration's result.
            samples[name] = sample_of(shape, inputs), sample_of(shape, call())
            calls[name] = call
        except Exception as error:
            figures[name]["error"] = f"{error!r:.300}"
    torch.cuda.empty_cache()
    if calls:
        version = getattr(importlib.import_module(library), "__version__", "")
        for name in calls:
            figures[name] |= {"version": version, "card": torch.cuda.get_device_name()}
    yield figures

    for name, call in calls.items():
        figures[name] |= {"events": device_microseconds(call), "eager": eager_microseconds(call)}
    # Last, since a capture that fails leaves the stream unusable.
    try:
        for name, call in calls.items():
            figures[name]["graph"] = graph_microseconds(call)
    except RuntimeError as error:
        print(f"{library} cannot be captured on {name}: {error!r:.100}", file=sys.stderr)
    else:
        torch.cuda.empty_cache()
    yield figures

    for name, (inputs, outputs) in samples.items():
        figures[name]["verdict"] = verdict(SHAPES[name], inputs, outputs)
    yield figures


def serve(library: str, names: list[str], parent: Connection) -> None:
    for figures in stages(library, names):
        parent.send(figures)
        parent.recv()


class Worker(NamedTuple):
    library: str
    names: list[str]
    process: Any
    pipe: Connection


def start(library: str, names: list[str]) -> Worker:
    ours, theirs = multiprocessing.Pipe()
    context = multiprocessing.get_context("spawn")
    process = context.Process(target=serve, args=(library, names, theirs))
    process.start()
    theirs.close()
    return Worker(library, names, process, ours)


def measure(libraries: list[str], names: list[str], seconds: float) -> dict[str, Figures]:
    results: dict[str, Figures] = {library: {} for library in libraries}

    def answers(worker: Worker, deadline: float) -> bool:
        try:
            if worker.pipe.poll(max(deadline - time.monotonic(), 0)):
                results[worker.library] |= worker.pipe.recv()
                return True
            reason = "ran out of time"
        except EOFError:
            reason = "its process ended"
        worker.process.kill()
        for name in worker.names:
            results[worker.library].setdefault(name, {}).setdefault("error", reason)
        return False

    def is_timed(worker: Worker) -> bool:
        worker.pipe.send(None)
        return answers(worker, time.monotonic() + seconds)

    # Other gates need no other kernels, so such shapes share a process.
    alike = defaultdict(list)
    for name in names:
        alike[SHAPES[name]._replace(slow=False)].append(name)
    workers = [
        start(library, group)
        for library in libraries
        for shape, group in alike.items()
        if shape.kind in FUNCTIONS[library]
    ]
    deadline = time.monotonic() + seconds
    workers = [worker for worker in workers if answers(worker, deadline)]
    workers = [worker for worker in workers if is_timed(worker)]
    for worker in workers:
        worker.pipe.send(None)
    deadline = time.monotonic() + seconds
    for worker in workers:
        answers(worker, deadline)
        worker.process.kill()
    return results


def store(results: dict[str, Figures], path: Path) -> None:
    """What was not measured again stays, with the date of its own run."""
    document = json.loads(path.read_text()) if path.exists() else {}
    run = datetime.now(timezone.utc).isoformat(timespec="seconds")
    for library, by_shape in results.items():
        for name, figures in by_shape.items():
            entry = document.setdefault(name, {"libraries": {}})
            entry |= {"kind": SHAPES[name].kind, "shape": str(SHAPES[name])}
            entry["libraries"][library] = figures | {"run": run}
            print(f"{name:8} {library:10}", *(f"{key}: {x!s:.200} " for key, x in figures.items()))
    ordered = {name: document[name] for name in SHAPES if name in document}
    path.write_text(json.dumps(ordered, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--libraries", nargs="+", choices=FUNCTIONS, default=list(FUNCTIONS))
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--seconds", type=float, default=1800, help="the limit of each stage")
    parser.add_argument("--output", type=Path, help="store here, and leave the tables alone")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")
    os.environ["FLA_FLASH_QLA"] = "0"  # Or FLA hands its work to FlashQLA.
    results = measure(arguments.libraries, arguments.shapes, arguments.seconds)
    store(results, arguments.output or chart.RESULTS / "peers.json")
    if arguments.output is None:
        chart.main([])
    return int(not all(map(chart.is_sound, results.get("assay", {}).values())))


if __name__ == "__main__":
    sys.exit(main())
