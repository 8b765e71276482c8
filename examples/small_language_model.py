"""Trains a small gated delta language model on the bytes of a text, with assay's kernels.

    python small_language_model.py train text.xz --seconds 150 --out runs    # needs a GPU
    python small_language_model.py capture text.xz --out runs
    assay calibrate runs/calibration.safetensors -o runs/heads.json
    assay drift runs/drift.safetensors --heads runs/heads.json

Its layers have the parts of Qwen3.5's linear attention. The two captures come from different
stretches of text, which training never sees.
"""

import argparse
import lzma
import math
import time
from pathlib import Path

import assay
import torch
from assay.ops import chunk_gated_delta_rule
from torch import Tensor, nn
from torch.nn import functional

BYTES, TAPS, EPSILON = 256, 4, 1e-6
CALIBRATION_WINDOWS, HELD_OUT_SHARE = 8, 50
SIZES = {"layers": 6, "width": 256, "key_heads": 4, "value_heads": 8, "head_size": 128}
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class GatedDelta(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, key_heads: int, value_heads: int, head_size: int) -> None:
        super().__init__()
        self.head_size = head_size
        self.parts = [heads * head_size for heads in (key_heads, key_heads, value_heads)]
        channels = sum(self.parts)
        self.to_qkv = nn.Linear(width, channels, bias=False)
        self.convolution = nn.Conv1d(channels, channels, TAPS, groups=channels, bias=False)
        self.to_gates = nn.Linear(width, 2 * value_heads, bias=False)
        self.to_z = nn.Linear(width, self.parts[2], bias=False)
        self.norm = nn.Parameter(torch.ones(head_size))
        self.to_y = nn.Linear(self.parts[2], width, bias=False)
        # Mamba-2's start, which gives the heads memories from one token to hundreds.
        self.A_log = nn.Parameter(torch.empty(value_heads).uniform_(1e-2, 16).log())
        steps = torch.empty(value_heads).uniform_(math.log(1e-3), math.log(1e-1)).exp()
        self.dt_bias = nn.Parameter(steps.expm1().log())

    def forward(self, x: Tensor) -> Tensor:
        past = functional.pad(self.to_qkv(x).transpose(1, 2), (TAPS - 1, 0)).contiguous()
        mixed = functional.silu(self.convolution(past)).bfloat16().transpose(1, 2)
        q, k, v = (
            part.contiguous().unflatten(2, (-1, self.head_size))
            for part in mixed.split(self.parts, dim=2)
        )
        a, b = self.to_gates(x).float().chunk(2, dim=2)
        g = -self.A_log.exp() * functional.softplus(a + self.dt_bias)
        o, _ = chunk_gated_delta_rule(q, k, v, g=g, beta=b.sigmoid(), use_qk_l2norm_in_kernel=True)
        z = self.to_z(x)
        with torch.autocast(DEVICE, enabled=False):
            o = functional.rms_norm(o.to(z.dtype), [self.head_size], self.norm.to(z.dtype), EPSILON)
        return self.to_y(o.flatten(2) * functional.silu(z))


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, **heads: int) -> None:
        super().__init__()
        self.mixer = nn.Sequential(nn.RMSNorm(width, EPSILON), GatedDelta(width, **heads))
        self.up = nn.Sequential(nn.RMSNorm(width, EPSILON), nn.Linear(width, 3 * width, bias=False))
        self.down = nn.Linear(3 * width // 2, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.mixer(x)
        gate, value = self.up(x).chunk(2, dim=2)
        return x + self.down(functional.silu(gate) * value)


def language_model(layers: int, width: int, **heads: int) -> nn.Module:
    return nn.Sequential(
        nn.Embedding(BYTES, width),
        *(Block(width, **heads) for _ in range(layers)),
        nn.RMSNorm(width, EPSILON),
        nn.Linear(width, BYTES, bias=False),
    ).to(DEVICE)


def loss_on(model: nn.Module, windows: Tensor) -> Tensor:
    """In nats, for each byte but a window's first."""
    with torch.autocast(DEVICE, torch.bfloat16, enabled=DEVICE == "cuda"):
        logits = model(windows[:, :-1].long())
    return functional.cross_entropy(logits.float().flatten(0, 1), windows[:, 1:].long().flatten())


def read_text(path: Path, length: int) -> tuple[Tensor, Tensor]:
    """The text to train on, and held-out windows of `length` + 1 bytes from all over the file."""
    raw = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
    stretch = 4 * (length + 1)
    count = len(raw) // stretch
    if count <= (needed := (CALIBRATION_WINDOWS + 1) * HELD_OUT_SHARE):
        raise SystemExit(f"{path} has {len(raw)} bytes, and needs over {(needed + 1) * stretch}")
    text = torch.frombuffer(bytearray(raw[: count * stretch]), dtype=torch.uint8).view(count, -1)
    held = torch.arange(count) % HELD_OUT_SHARE == HELD_OUT_SHARE // 2
    return text[~held].flatten().to(DEVICE), text[held].view(-1, length + 1).to(DEVICE)


def fit(model: nn.Module, text: Tensor, arguments: argparse.Namespace) -> int:
    """Trains until the time is up, and returns the number of steps."""
    groups = [
        {"params": [p for p in model.parameters() if p.dim() > 1], "weight_decay": 0.1},
        {"params": [p for p in model.parameters() if p.dim() <= 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.95), fused=True)
    offsets = torch.arange(arguments.length + 1, device=DEVICE)
    start, step = time.monotonic(), 0
    while (spent := (time.monotonic() - start) / arguments.seconds) < 1:
        step += 1
        for group in optimizer.param_groups:
            group["lr"] = arguments.rate * min(step / 100, 1, 2 * (1 - spent))
        firsts = torch.randint(len(text) - len(offsets), [arguments.batch, 1], device=DEVICE)
        loss = loss_on(model, text[firsts + offsets])
        optimizer.zero_grad()
        loss.backward()
        if nn.utils.clip_grad_norm_(model.parameters(), 1).isfinite():
            optimizer.step()
        else:
            print(f"step {step} is skipped: its gradient is not finite")
        if step % 200 == 1:
            print(f"step {step}: {loss.item() / math.log(2):.3f} bits per byte", flush=True)
    return step


def train(arguments: argparse.Namespace) -> None:
    torch.manual_seed(arguments.seed)
    text, held_out = read_text(arguments.text, arguments.length)
    sizes = {name: getattr(arguments, name) for name in SIZES}
    model = language_model(**sizes)
    arguments.out.mkdir(parents=True, exist_ok=True)
    steps = fit(model, text, arguments)
    weights = {name: x.bfloat16().cpu() for name, x in model.state_dict().items()}
    torch.save({"sizes": sizes, "weights": weights}, arguments.out / "model.pt")

    model.load_state_dict(weights)
    with torch.no_grad():
        nats = sum(len(x) * loss_on(model, x).item() for x in held_out.split(arguments.batch))
    print(
        f"{sum(x.numel() for x in weights.values())} parameters, {steps} steps, "
        f"{steps * arguments.batch * arguments.length} tokens; "
        f"held out: {nats / len(held_out) / math.log(2):.3f} bits per byte"
    )


def capture(arguments: argparse.Namespace) -> None:
    saved = torch.load(arguments.out / "model.pt", weights_only=True)
    model = language_model(**saved["sizes"])
    model.load_state_dict(saved["weights"])
    _, held_out = read_text(arguments.text, arguments.length)
    count = CALIBRATION_WINDOWS + arguments.windows
    if not 0 < arguments.windows <= (most := len(held_out) - CALIBRATION_WINDOWS):
        raise SystemExit(f"--windows must be from 1 to {most}")
    # Both captures draw on every part of the text, and share no window.
    order = torch.randperm(len(held_out), generator=torch.Generator().manual_seed(arguments.seed))
    chosen = held_out[order[:count]].split([CALIBRATION_WINDOWS, arguments.windows])
    for name, windows in zip(("calibration", "drift"), chosen, strict=True):
        path = arguments.out / f"{name}.safetensors"
        with torch.no_grad(), assay.capture(model, path):
            loss = loss_on(model, windows)
        print(f"{path}: {loss.item() / math.log(2):.3f} bits per byte")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    trainer, capturer = commands.add_parser("train"), commands.add_parser("capture")
    for command, run in ((trainer, train), (capturer, capture)):
        command.set_defaults(run=run)
        command.add_argument("text", type=Path, help="any text file, plain or .xz")
        command.add_argument("--length", type=int, default=2048, help="of a window, in tokens")
        command.add_argument("--seed", type=int, default=0)
        command.add_argument("--out", type=Path, default=Path("runs"))
    trainer.add_argument("--seconds", type=float, default=150)
    trainer.add_argument("--batch", type=int, default=12)
    trainer.add_argument("--rate", type=float, default=3e-3)
    for name, size in SIZES.items():
        trainer.add_argument(f"--{name.replace('_', '-')}", type=int, default=size)
    capturer.add_argument("--windows", type=int, default=1, help="in the capture for drift")
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
