"""Times flash-linear-attention as delta_prefill_bench.cpp times us, and writes the same JSON."""

import argparse
import json
import os
import statistics
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

SEQUENCES, TOKENS, KEY_HEADS, HEAD_SIZE = 8, 4096, 16, 128
SAMPLES = 30
# Value heads, updates a token, l2norm.
WORKLOADS = {
    "P1": (32, 1, False),
    "P2": (16, 2, False),
    "P3": (16, 3, False),
    "P1-l2norm": (32, 1, True),
}


def call_of(value_heads: int, updates: int, l2norm: bool) -> Callable[[], Any]:
    from fla.ops.gated_delta_product import chunk_gated_delta_product
    from fla.ops.gated_delta_rule import chunk_gated_delta_rule

    def normal(rows: int, *rest: int) -> Any:
        return torch.randn(SEQUENCES, rows, *rest, device="cuda")

    def unit(rows: int) -> Any:
        return torch.nn.functional.normalize(normal(rows, KEY_HEADS, HEAD_SIZE), dim=-1).bfloat16()

    rows = TOKENS * updates
    arguments = {
        "q": unit(TOKENS),
        "k": unit(rows),
        "v": normal(rows, value_heads, HEAD_SIZE).bfloat16(),
        "g": torch.nn.functional.logsigmoid(normal(TOKENS, value_heads) + 3),
        "beta": normal(rows, value_heads).sigmoid().bfloat16(),
        "output_final_state": True,
        "use_qk_l2norm_in_kernel": l2norm,
    }
    if updates == 1:
        return lambda: chunk_gated_delta_rule(**arguments)
    return lambda: chunk_gated_delta_product(**arguments, num_householder=updates)


def microseconds(call: Callable[[], Any]) -> list[float]:
    """In a graph, because FLA's launches from Python would otherwise count against it."""
    call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        call()
    more_than_l2 = torch.empty(256 << 20, dtype=torch.uint8, device="cuda")
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    samples = []
    for _ in range(3 + SAMPLES):
        more_than_l2.zero_()
        start.record()
        graph.replay()
        stop.record()
        stop.synchronize()
        samples.append(start.elapsed_time(stop) * 1e3)
    return samples[-SAMPLES:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    os.environ["FLA_FLASH_QLA"] = "0"  # Or FLA hands the work to another library.

    entries = []
    for workload in arguments.workloads:
        samples = microseconds(call_of(*WORKLOADS[workload]))
        name = f"fla/{workload}"
        print(f"{name:16} {statistics.median(samples):8.0f} us")
        entries += [
            {"name": name, "run_type": "iteration", "real_time": sample, "time_unit": "us"}
            for sample in samples
        ]
    if arguments.json:
        context = {"gpu": torch.cuda.get_device_name(), "fla-core": version("fla-core")}
        arguments.json.write_text(json.dumps({"context": context, "benchmarks": entries}))


if __name__ == "__main__":
    main()
