"""Trains ncp_model.py's model twice from one seed: on assay's operators, and in plain PyTorch.

    python examples/ncp_training.py text.xz --plot losses.svg    # best on a GPU

The tokens are a text's bytes. The weights are kept in fp32, and each step computes in bf16.
"""

import argparse
import lzma
import statistics
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import assay.ops
import ncp_operations
import torch
from assay import ncp
from matplotlib.figure import Figure
from ncp_model import Ncp
from torch import Tensor

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
OPERATIONS = {"assay.ops.ncp": assay.ops.ncp, "plain PyTorch": ncp_operations}
CURVES = {
    "ntp": "next-token loss",
    "ncp": "next-concept loss",
    "vq": "VQ loss",
    "used": "share of codewords in use",
}
LAST_STEPS = 20
# Concepts have channels of about 1, where weights have 0.02. At the weights' rate the codewords
# would fall behind them, and all but the nearest few would never be chosen again.
CODEBOOK_HASTE = 50


class Counting:
    """The operations, with a note of the last batch's concepts and their codewords."""

    def __init__(self, ops: Any) -> None:
        self._ops = ops

    def __getattr__(self, name: str) -> Any:
        return getattr(self._ops, name)

    def assign(self, concepts: Tensor, codebook: Tensor) -> Tensor:
        index = self._ops.assign(concepts, codebook)
        self.concepts = concepts.detach()
        self.used = codebook.new_zeros(codebook.shape[:2]).scatter_(1, index.long().T, 1)
        return index


def initial_model(width: int) -> ncp.Model:
    layers = {"encoder_layers": 4, "concept_layers": 2, "decoder_layers": 4}
    sizes = {"width": width, "ffn_width": 2 * width, "heads": 8, "segments": 8, "codewords": 64}
    windows = {"window": 256, "full_every": 2}
    # The paper's recipe sums the concept loss over channels, which drowns the next-token loss. The
    # released one's raw mixture starts far outside the codebook, and pulls all concepts together.
    recipe = {"recipe": "released", "raw_mixture": False, "vocabulary": 256}
    drawn = ncp.Model.random({**recipe, **windows, **layers, **sizes}, generic=False)
    # Each sublayer adds a vector of channels near 1, in which a smaller embedding would be lost.
    embedding = drawn.weights["embedding"]
    return ncp.Model(drawn.config, {**drawn.weights, "embedding": embedding / embedding.std()})


@torch.no_grad()
def start_codebook(codebook: Tensor, concepts: Tensor) -> None:
    """From concepts of the first batch, so that each codeword is the nearest to one of them."""
    segments, codewords, _ = codebook.shape
    chosen = concepts[:: len(concepts) // codewords][:codewords]
    codebook.copy_(chosen.unflatten(1, (segments, -1)).transpose(0, 1))


def train(
    start: ncp.Model, ops: Any, text: Tensor, plan: argparse.Namespace
) -> dict[str, list[float]]:
    counting = Counting(ops)
    model = Ncp(start, counting, DEVICE)
    weights = model.w
    others = [x for name, x in weights.items() if name != "codebook"]
    groups = [{"params": others}, {"params": weights["codebook"], "lr": CODEBOOK_HASTE * plan.rate}]
    optimizer = torch.optim.AdamW(groups, plan.rate, betas=(0.9, 0.95), weight_decay=0, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / 20, 1, 2 * (1 - step / plan.steps))
    )
    firsts = torch.randint(
        len(text) - plan.length,
        (plan.steps, plan.batch, 1),
        generator=torch.Generator().manual_seed(0),
    )
    offsets = torch.arange(plan.batch + 1) * plan.length
    history = defaultdict(list)
    for step, first in enumerate(firsts):
        tokens = text[first + torch.arange(plan.length)].flatten().long()
        if step == 0:
            model(tokens, offsets)
            start_codebook(weights["codebook"], counting.concepts)
        began = time.perf_counter()
        model.w = {name: x.bfloat16() for name, x in weights.items()}
        losses = model(tokens, offsets)
        optimizer.zero_grad()
        losses["total"].backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 1)
        optimizer.step()
        schedule.step()
        for name in CURVES:
            history[name].append((losses | {"used": counting.used.float().mean()})[name].item())
        history["ms"].append(1e3 * (time.perf_counter() - began))
    return history


def plot(runs: dict[str, dict[str, list[float]]], path: Path) -> None:
    figure = Figure(figsize=(8, 5), layout="constrained")
    for axes, (name, title) in zip(figure.subplots(2, 2).flat, CURVES.items(), strict=True):
        for (label, history), style in zip(runs.items(), ("-", "--"), strict=True):
            axes.plot(history[name], style, label=label, linewidth=1)
        axes.set(title=title, xlabel="step", yscale="linear" if name in ("ntp", "used") else "log")
    figure.axes[0].legend()
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="any text file, plain or .xz")
    parser.add_argument("--plot", type=Path, default=Path("ncp-training.svg"))
    for name, usual in {"steps": 150, "batch": 8, "length": 1024, "width": 1024}.items():
        parser.add_argument(f"--{name}", type=int, default=usual)
    parser.add_argument("--rate", type=float, default=5e-4)
    plan = parser.parse_args()
    raw = plan.text.read_bytes()
    raw = lzma.decompress(raw) if plan.text.suffix == ".xz" else raw
    text = torch.frombuffer(bytearray(raw), dtype=torch.uint8)
    start = initial_model(plan.width)
    runs = {label: train(start, ops, text, plan) for label, ops in OPERATIONS.items()}
    for label, history in runs.items():
        last = (
            f"{title} {statistics.mean(history[name][-LAST_STEPS:]):.3f}"
            for name, title in CURVES.items()
        )
        print(f"{label}: {', '.join(last)}; a step takes {statistics.median(history['ms']):.1f} ms")
    plot(runs, plan.plot)


if __name__ == "__main__":
    main()
