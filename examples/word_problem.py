"""Trains one DeltaProduct layer on a group's word problem, with assay's kernels.

    python word_problem.py train S3 --updates 2 --out runs    # needs a GPU to be quick
    python word_problem.py plot runs

Training sees words of up to 128 tokens, and the test runs to 512. Each run leaves its accuracy by
position, and its kernel's inputs on one test word, for `assay check --inputs`.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import assay
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional

TRAIN_LENGTH, TEST_LENGTH = 128, 512
WIDTH, HEADS, HEAD_SIZE = 256, 8, 64


class Tracker(nn.Module):  # type: ignore[misc]
    """An embedding, the layer with β in (0, 2) and no gate, and a read-out."""

    def __init__(self, symbols: int, updates: int) -> None:
        super().__init__()
        self.updates = updates
        self.embedding = nn.Embedding(symbols, WIDTH)
        self.to_q = nn.Linear(WIDTH, HEADS * HEAD_SIZE, bias=False)
        self.to_k = nn.Linear(WIDTH, updates * HEADS * HEAD_SIZE, bias=False)
        self.to_v = nn.Linear(WIDTH, updates * HEADS * HEAD_SIZE, bias=False)
        self.to_beta = nn.Linear(WIDTH, updates * HEADS, bias=False)
        self.norm = nn.RMSNorm(HEAD_SIZE)
        self.to_y = nn.Linear(HEADS * HEAD_SIZE, WIDTH, bias=False)
        self.read_out = nn.Sequential(
            nn.RMSNorm(WIDTH), nn.Linear(WIDTH, 2 * WIDTH), nn.SiLU(), nn.Linear(2 * WIDTH, symbols)
        )

    def kernel_inputs(self, tokens: Tensor) -> dict[str, Tensor]:
        # With no convolution each depends on its token alone, so the projections make tables.
        x = self.embedding.weight
        choices = functional.one_hot(tokens, len(x))
        heads = (len(tokens), -1, HEADS)

        def look_up(table: Tensor) -> Tensor:
            return (choices.bfloat16() @ table.bfloat16()).view(*heads, HEAD_SIZE)

        return {
            "q": look_up(functional.silu(self.to_q(x))),
            "k": look_up(functional.silu(self.to_k(x))),
            "v": look_up(self.to_v(x)),
            "beta": (choices.float() @ (2 * self.to_beta(x).sigmoid())).view(heads),
        }

    def forward(self, tokens: Tensor, precise: bool = False) -> Tensor:
        o, _ = assay.ops.delta_product(
            **self.kernel_inputs(tokens), g=None, l2norm=True, precise=precise
        )
        with torch.autocast(tokens.device.type, torch.bfloat16):
            y = self.to_y(
                functional.rms_norm(o, [HEAD_SIZE], self.norm.weight.bfloat16(), 1e-5).flatten(2)
            )
            return self.read_out(y.float()).float()


def words(group: str, count: int, length: int, seed: int, device: str) -> list[Tensor]:
    return [
        torch.from_numpy(x).to(device)
        for x in assay.tasks.word_problems(group, count, length, seed=seed)
    ]


def fit(model: Tracker, tokens: Tensor, answers: Tensor, arguments: argparse.Namespace) -> float:
    optimizer = torch.optim.AdamW(
        model.parameters(), lr=arguments.rate, weight_decay=0.01, fused=True
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, arguments.rate, total_steps=arguments.steps, pct_start=0.1
    )
    for step in range(arguments.steps):
        # Words grow to their full length in the first half, since short ones give the first signal.
        length = min(TRAIN_LENGTH, 2 ** (3 + 8 * step // arguments.steps))
        batch = torch.randint(len(tokens), [arguments.batch], device=tokens.device)
        logits = model(tokens[batch, :length])
        loss = functional.cross_entropy(logits.flatten(0, 1), answers[batch, :length].flatten())
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        schedule.step()
    return float(loss.detach())


def describe_heads(model: Tracker, symbols: int, device: str) -> list[dict[str, float]]:
    """Each head's mean β, and how much of its keys lies in their three main directions."""
    inputs = model.kernel_inputs(torch.arange(symbols, device=device)[None])
    spread = torch.linalg.svdvals(
        functional.normalize(inputs["k"][0].float(), dim=-1).transpose(0, 1).cpu()
    ).square()
    shares = spread[:, :3].sum(1) / spread.sum(1)
    return [
        {"beta": round(beta, 3), "keys_in_3d": round(share, 3)}
        for beta, share in zip(inputs["beta"][0].mean(0).tolist(), shares.tolist(), strict=True)
    ]


def train(arguments: argparse.Namespace) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(arguments.seed)
    tokens, answers = words(
        arguments.group, 100 * arguments.batch, TRAIN_LENGTH, 2 * arguments.seed, device
    )
    symbols = int(tokens.max()) + 1
    model = Tracker(symbols, arguments.updates).to(device)
    result: dict[str, Any] = {
        name: getattr(arguments, name) for name in ("group", "updates", "steps", "seed")
    }
    result["device"] = torch.cuda.get_device_name() if device == "cuda" else "CPU"
    result["loss"] = fit(model, tokens, answers, arguments)

    tokens, answers = words(
        arguments.group, 2 * arguments.batch, TEST_LENGTH, 2 * arguments.seed + 1, device
    )
    with torch.no_grad():
        for name, precise in (("accuracy", False), ("precise_accuracy", True)):
            result[name] = (
                assay.tasks.accuracy_by_position(model(tokens, precise).argmax(-1), answers)
                .round(3)
                .tolist()
            )
        result["heads"] = describe_heads(model, symbols, device)
        inputs = {name: x[0].cpu() for name, x in model.kernel_inputs(tokens[:1]).items()}
    arguments.out.mkdir(parents=True, exist_ok=True)
    stem = arguments.out / f"{arguments.group}-n{arguments.updates}"
    save_file(inputs, stem.with_suffix(".safetensors"), {"options": json.dumps({"l2norm": True})})
    stem.with_suffix(".json").write_text(json.dumps(result) + "\n")
    shown = ", ".join(
        f"{result['accuracy'][at - 1]:.2f} at {at}" for at in (16, TRAIN_LENGTH, TEST_LENGTH)
    )
    print(f"{stem.name}: loss {result['loss']:.4f}, accuracy {shown}")


def plot(arguments: argparse.Namespace) -> None:
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(figsize=(7, 3.5), layout="constrained")
    for file in sorted(arguments.runs.glob("*.json")):
        run = json.loads(file.read_text())
        axes.plot(
            range(1, TEST_LENGTH + 1),
            run["accuracy"],
            label=f"{run['group']}, n = {run['updates']}",
        )
    axes.axvline(TRAIN_LENGTH, color="grey", linestyle=":", label="longest in training")
    axes.set(xlabel="position", ylabel="accuracy", ylim=(0, 1.03))
    axes.legend()
    figure.savefig(arguments.runs / "accuracy.png", dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    trainer = commands.add_parser("train")
    trainer.set_defaults(run=train)
    trainer.add_argument("group", help="S3, S4, A5, Z7, …")
    trainer.add_argument("--updates", type=int, default=2, help="n, for each token")
    trainer.add_argument("--steps", type=int, default=8000)
    trainer.add_argument("--batch", type=int, default=256)
    trainer.add_argument("--rate", type=float, default=1e-3)
    trainer.add_argument("--seed", type=int, default=0)
    trainer.add_argument("--out", type=Path, default=Path("runs"))
    plotter = commands.add_parser("plot")
    plotter.set_defaults(run=plot)
    plotter.add_argument("runs", type=Path)
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
