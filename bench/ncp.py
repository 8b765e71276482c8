"""Times NCP's kernels at full size, beside a copy, torch.compile and Liger.

    python bench/ncp.py ncp-bf16.json [--dtype fp32] [--only PATTERN] [--no-peers]

Needs a GPU, the assay package and, for the peers, liger-kernel. Each kernel's results are first
held against PyTorch's in fp32. Its figure is the median of a CUDA graph's mean call, on copies
of the tensors that together are many times larger than L2.
"""

import argparse
import json
import re
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from time import sleep

import torch
from assay.ops._launch import launch
from ncp_cases import FFN, WIDTH, Case, Cases
from ncp_peers import COMPILED, OPTIMIZERS, fused_heads
from torch import Tensor

ROTATED_BYTES = 1 << 30
SAMPLES = 9
# After a sample, in lengths of it. Without one the card reaches its power limit and lowers its
# clock, and a figure depends on what ran before it.
REST = 4
# In roundings of the type. This only catches a kernel that is broken at full size: the verdict on
# its precision is `assay check`'s.
LARGEST_ERROR = {torch.bfloat16: 4 * 2**-9, torch.float32: 1e-3}

Tensors = dict[str, Tensor]


def microseconds(calls: Sequence[Callable[[], object]], in_graph: bool = True) -> float:
    def each() -> None:
        for call in calls:
            call()

    each()
    run = each
    if in_graph:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            each()
        run = graph.replay
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    samples: list[float] = []
    for _ in range(SAMPLES):
        run()  # Keeps the device busy while the host launches the next.
        start.record()
        run()
        end.record()
        end.synchronize()
        samples.append(start.elapsed_time(end))
        sleep(REST * samples[-1] / 1000)
    return 1000 * statistics.median(samples) / len(calls)


def bytes_of(*tensors: Tensor) -> int:
    return sum(x.nbytes for x in tensors)


def on_copies(call: Callable[[Tensors], object], tensors: Tensors) -> float:
    sets = -(-ROTATED_BYTES // bytes_of(*tensors.values()))
    copies = [tensors, *({n: x.clone() for n, x in tensors.items()} for _ in range(sets - 1))]
    return microseconds([partial(call, copy) for copy in copies] * 2)


def require_close(name: str, found: Tensor, expected: Tensor, limit: float) -> None:
    if expected.is_floating_point():
        error = float((found.float() - expected).norm() / expected.norm())
    else:
        error = float((found != expected).float().mean())
    if not error <= limit:
        raise SystemExit(f"{name} is off by {error:.2g}")


class Run:
    def __init__(self, dtype: torch.dtype, with_peers: bool) -> None:
        self.dtype, self.with_peers = dtype, with_peers
        self.rows: list[dict[str, object]] = []
        block = torch.randn(1 << 28, device="cuda")
        # In a graph a copy goes to the copy engines, which reach only two thirds of this.
        copies = [partial(block.clone().copy_, block)] * 2
        self.copy_rate = 2 * block.nbytes / microseconds(copies, in_graph=False)

    def record(self, name: str, time: float, moved: int = 0, **more: float) -> None:
        if moved:
            more["floor"] = moved / self.copy_rate
        figures = {key: round(x, 1) for key, x in {"real_time": time, **more}.items()}
        self.rows.append({"name": name, "time_unit": "us", **figures})
        share = f"{100 * more['floor'] / time:.1f}% of a copy" if moved else more or ""
        print(f"{name:48}{time:10.1f}  {share}", flush=True)

    def kernel(
        self,
        op: str,
        case: Case,
        inputs: Tensors,
        expected: Tensors,
        unread: int = 0,
        how: str = "",
    ) -> Tensors:
        """Checks it, times it, and returns its outputs."""
        outputs = {
            name: torch.empty_like(
                x,
                dtype=self.dtype if x.dim() and x.is_floating_point() else None,
                memory_format=torch.contiguous_format,
            )
            for name, x in expected.items()
        }

        def call(tensors: Tensors) -> None:
            launch(f"ncp-{op}".replace("_", "-"), "", tensors, case.options)

        call(inputs | outputs)
        for name, x in expected.items():
            require_close(f"{op}'s {name}", outputs[name], x, LARGEST_ERROR[self.dtype])
        moved = 0 if case.op == "head_loss" else bytes_of(*(inputs | outputs).values()) - unread
        name = "/".join(filter(None, (op, case.remark, how)))
        self.record(name, on_copies(call, inputs | outputs), moved)
        return outputs

    def case(self, case: Case) -> None:
        leaves = {
            name: x.detach().float().requires_grad_()
            for name, x in case.inputs.items()
            if x.is_floating_point() and name != case.stopped and case.op != "assign"
        }
        result = case.expected(**case.inputs | leaves)
        self.kernel(case.op, case, case.inputs, {case.output: result.detach()})
        if self.with_peers and case.op in COMPILED:
            peer = torch.compile(COMPILED[case.op])
            time = on_copies(lambda tensors: peer(**tensors), case.inputs)
            self.record(f"{case.op}/{case.remark}/torch.compile", time)
        if leaves:
            self.backward(case, result, leaves)
        if self.with_peers and case.op == "head_loss":
            self.heads(case)

    def backward(self, case: Case, result: Tensor, leaves: Tensors) -> None:
        upstream = torch.randn_like(result).to(self.dtype) if result.dim() else result.new_ones(())
        found = torch.autograd.grad(result, list(leaves.values()), upstream.float())
        gradients = {f"d_{name}": x for name, x in zip(leaves, found, strict=True)}
        inputs = case.inputs | {f"d_{case.output}": upstream}
        unread = bytes_of(*case.inputs.values()) if case.is_linear else 0
        self.kernel(f"{case.op}_backward", case, inputs, gradients, unread)
        if case.op == "cross_entropy":
            sums = {"row_sums": result.new_empty(len(inputs["labels"]), 2)}
            launch("ncp-cross-entropy", "", case.inputs | sums, case.options)
            self.kernel(f"{case.op}_backward", case, inputs | sums, gradients, how="row_sums")

    def heads(self, case: Case) -> None:
        """Forward and backward through autograd, and the memory beyond inputs and gradients."""
        hidden, weight, labels = case.inputs.values()
        leaves = [x.detach().requires_grad_() for x in (hidden, weight)]
        for name, loss in fused_heads().items():

            def step(loss: Callable[..., Tensor] = loss) -> object:
                return torch.autograd.grad(loss(*leaves, labels), leaves)

            time = microseconds([step], in_graph=False)
            torch.cuda.reset_peak_memory_stats()
            before = torch.cuda.memory_allocated()
            step()
            extra = torch.cuda.max_memory_allocated() - before - bytes_of(*leaves)
            self.record(f"head_loss_step/{name}", time, extra_megabytes=extra / 1e6)

    def optimizer(self, op: str) -> None:
        """From a state of zeros, so that the weight becomes the first update."""
        peer, states, limit = OPTIMIZERS[op]
        gradient = torch.randn(FFN, WIDTH, dtype=self.dtype, device="cuda")
        tensors = {name: torch.zeros(FFN, WIDTH, device="cuda") for name in ("weight", *states)}
        weight = torch.nn.Parameter(tensors["weight"].clone())
        weight.grad = gradient.float()
        step = peer([weight], lr=1e-4).step
        call = partial(launch, f"ncp-{op}", "", options={"rate": 1e-4, "step": 1})
        step()
        call(tensors | {"gradient": gradient})
        require_close(f"{op}'s weight", tensors["weight"], weight.detach(), limit)
        moved = 2 * bytes_of(*tensors.values()) + gradient.nbytes if op == "adamw" else 0
        self.record(op, on_copies(call, tensors | {"gradient": gradient}), moved)
        if self.with_peers and op == "muon":
            self.record("muon/torch.optim", microseconds([step], in_graph=False))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--dtype", choices=("bf16", "fp32"), default="bf16")
    parser.add_argument("--only", default="", help="operations whose name has this pattern")
    parser.add_argument("--no-peers", action="store_true")
    given = parser.parse_args()
    dtype = torch.bfloat16 if given.dtype == "bf16" else torch.float32
    torch.manual_seed(0)
    run = Run(dtype, not given.no_peers)
    context = {
        "card": torch.cuda.get_device_name(),
        "dtype": given.dtype,
        "torch": torch.__version__,
        "copy_bytes_per_second": round(run.copy_rate * 1e6),
    }
    print(*context.values(), sep=" | ")
    for case in Cases(dtype):
        if re.search(given.only, case.op):
            run.case(case)
    for op in OPTIMIZERS:
        if re.search(given.only, op):
            run.optimizer(op)
    given.output.write_text(
        json.dumps({"context": context, "benchmarks": run.rows}, indent=1) + "\n"
    )


if __name__ == "__main__":
    main()
