"""Times a decode step from 1 to 512 sequences: PACE, beside our bf16 pool and FLA's fp32 states.

    python bench/pace_decode.py pace-curve.json

Needs a GPU, the assay package and fla-core. Each figure is the mean step of a CUDA graph that runs
a whole period on each of several sets of states. Together the sets are several times larger than
L2, except in the rows that say "warm". The heads are those of D1.
"""

import json
import statistics
import sys
from collections.abc import Callable
from pathlib import Path

import torch
from assay import ops
from fla.ops.gated_delta_rule import fused_recurrent_gated_delta_rule
from torch import Tensor

KEY_HEADS, HEADS, SIZE, PERIOD = 16, 32, 128, 8
ROTATED_BYTES = 200 << 20
SAMPLES = 15

# Takes a step on the set of states with this number.
Step = Callable[[int], object]


def token(sequences: int) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    q, k, v = (
        torch.randn(sequences, heads, SIZE, device="cuda")
        for heads in (KEY_HEADS, KEY_HEADS, HEADS)
    )
    q, k = (torch.nn.functional.normalize(x, dim=-1) for x in (q, k))
    g, beta = torch.rand(2, sequences, HEADS, device="cuda")
    return q.bfloat16(), k.bfloat16(), v.bfloat16(), -0.1 * g, beta


def slot_sets(sequences: int, slot_bytes: int, warm: bool) -> Tensor:
    sets = 1 if warm else max(2, -(-ROTATED_BYTES // (sequences * slot_bytes)))
    return torch.arange(sets * sequences, dtype=torch.int32, device="cuda").view(sets, sequences)


def pace(scheme: str, sequences: int, warm: bool, staggered: bool = False) -> tuple[Step, int]:
    wide = range(1, HEADS, 4) if scheme == "pace-4-8" else ()
    form = ops.PaceFormat(scheme, key_heads=KEY_HEADS, value_heads=HEADS, wide_heads=wide)
    slots = slot_sets(sequences, form.slot_bytes, warm)
    pool, every = form.new_pool(slots.numel()), slots.flatten()
    states = ops.pace_quantize(torch.randn(1, HEADS, SIZE, SIZE, device="cuda"), form)
    pool[:, : form.state_bytes] = states
    for phase in range(1, PERIOD if staggered else 0):
        ops.pace_decode(*token(len(every)), pool, every.where(every % PERIOD >= phase, -1), form)
    inputs = token(sequences)
    return lambda i: ops.pace_decode(*inputs, pool, slots[i], form), len(slots)


def bf16_pool(sequences: int, warm: bool) -> tuple[Step, int]:
    slots = slot_sets(sequences, 2 * HEADS * SIZE * SIZE, warm)
    pool = torch.randn(slots.numel(), HEADS, SIZE, SIZE, device="cuda", dtype=torch.bfloat16)
    inputs = token(sequences)
    return lambda i: ops.delta_decode(*inputs, pool, slots[i]), len(slots)


def fla(sequences: int, warm: bool) -> tuple[Step, int]:
    sets = len(slot_sets(sequences, 4 * HEADS * SIZE * SIZE, warm))
    first = list(torch.randn(sets, sequences, HEADS, SIZE, SIZE, device="cuda"))
    states = first.copy()
    q, k, v, g, beta = (x[:, None] for x in token(sequences))

    def step(i: int) -> object:
        _, states[i] = fused_recurrent_gated_delta_rule(
            q, k, v, g=g, beta=beta, initial_state=states[i], output_final_state=True
        )
        return first  # A graph's replay starts from these again.

    return step, sets


def microseconds(step: Step, sets: int) -> list[float]:
    order = [i for _ in range(PERIOD * max(1, 8 // sets)) for i in range(sets)]
    # A whole period, so that every sequence keeps its phase.
    for _ in range(PERIOD):
        step(0)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for i in order:
            step(i)
    samples = []
    for _ in range(SAMPLES + 2):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        samples.append(1000 * start.elapsed_time(end) / len(order))
    return samples[2:]


CONTENDERS: dict[str, Callable[[int, bool], tuple[Step, int]]] = {
    "fla": fla,
    "delta-decode-bf16": bf16_pool,
    "pace-4": lambda n, warm: pace("pace-4", n, warm),
    "pace-4-staggered": lambda n, warm: pace("pace-4", n, warm, staggered=True),
    "pace-4-8": lambda n, warm: pace("pace-4-8", n, warm),
    "pace-4-8-staggered": lambda n, warm: pace("pace-4-8", n, warm, staggered=True),
    "int8": lambda n, warm: pace("int8", n, warm),
}


def main(path: Path) -> None:
    rows = []
    print(torch.cuda.get_device_name(), *CONTENDERS, sep=" | ")
    for sequences, warm in [(1, True), *((2**power, False) for power in range(10))]:
        workload = f"{sequences}{'-warm' if warm else ''}"
        times = {
            name: statistics.median(microseconds(*make(sequences, warm)))
            for name, make in CONTENDERS.items()
        }
        print(workload, *(f"{time:.1f}" for time in times.values()), sep=" | ", flush=True)
        rows += [
            {"name": f"{workload}/{name}", "real_time": round(time, 2), "time_unit": "us"}
            for name, time in times.items()
        ]
    results = {"context": {"card": torch.cuda.get_device_name()}, "benchmarks": rows}
    path.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
