"""Trains a small model of transformers' Qwen3.5 class on the bytes of a text, patched by assay.

    python small_language_model.py train text.xz --seconds 150 --out runs    # needs a GPU
    assay evaluate runs/model --text runs/held-out.txt

    python small_language_model.py capture text.xz --out runs
    assay calibrate runs/calibration.safetensors -o runs/heads.json
    assay drift runs/drift.safetensors --heads runs/heads.json

The two captures come from different stretches of text, which training never sees.
"""

import argparse
import lzma
import math
import time
from pathlib import Path
from typing import Any

import assay
import tokenizers
import torch
import transformers
from torch import Tensor, nn

BYTES = 256
CALIBRATION_WINDOWS, HELD_OUT_SHARE = 8, 50
# As in Qwen3.5, every fourth layer has attention.
SIZES = {"layers": 8, "width": 256, "key_heads": 4, "value_heads": 8, "head_size": 128}
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def language_model(
    layers: int, width: int, key_heads: int, value_heads: int, head_size: int
) -> Any:
    config = transformers.Qwen3_5TextConfig(
        vocab_size=BYTES,
        hidden_size=width,
        intermediate_size=2 * width,
        num_hidden_layers=layers,
        num_attention_heads=4,
        num_key_value_heads=4,
        head_dim=64,
        linear_num_key_heads=key_heads,
        linear_num_value_heads=value_heads,
        linear_key_head_dim=head_size,
        linear_value_head_dim=head_size,
    )
    model = transformers.AutoModelForCausalLM.from_config(config)
    for name, parameter in model.named_parameters():
        # Mamba-2's start, which gives the heads memories from one token to hundreds.
        if name.endswith("dt_bias"):
            parameter.data.uniform_(math.log(1e-3), math.log(1e-1)).exp_().expm1_().log_()
        elif name.endswith("conv1d.weight"):
            parameter.data.uniform_(-0.5, 0.5)
    return model.to(DEVICE)


def byte_tokenizer() -> Any:
    """It knows no word, and so falls back on each byte's value."""
    vocabulary = {f"<0x{byte:02X}>": byte for byte in range(BYTES)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [], byte_fallback=True))
    tokenizer.decoder = tokenizers.decoders.ByteFallback()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer)


def loss_on(model: Any, windows: Tensor) -> Tensor:
    """In nats, for each byte but a window's first."""
    with torch.autocast(DEVICE, torch.bfloat16, enabled=DEVICE == "cuda"):
        logits = model(windows[:, :-1].long(), use_cache=False).logits
    return nn.functional.cross_entropy(
        logits.float().flatten(0, 1), windows[:, 1:].long().flatten()
    )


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
    model = language_model(**{name: getattr(arguments, name) for name in SIZES})
    arguments.out.mkdir(parents=True, exist_ok=True)
    with assay.patch(model):
        steps = fit(model, text, arguments)
        with torch.no_grad():
            nats = sum(len(x) * loss_on(model, x).item() for x in held_out.split(arguments.batch))
    model.bfloat16().save_pretrained(arguments.out / "model")
    byte_tokenizer().save_pretrained(arguments.out / "model")
    # A stretch may begin or end within a character.
    words = bytes(shuffled(held_out, arguments.seed)[:, :-1].flatten().tolist()).decode(
        errors="ignore"
    )
    (arguments.out / "held-out.txt").write_text(words, encoding="utf-8")
    print(
        f"{model.num_parameters()} parameters, {steps} steps, "
        f"{steps * arguments.batch * arguments.length} tokens; "
        f"held out: {nats / len(held_out) / math.log(2):.3f} bits per byte"
    )


def shuffled(windows: Tensor, seed: int) -> Tensor:
    """So that the first few come from every part of the text."""
    return windows[torch.randperm(len(windows), generator=torch.Generator().manual_seed(seed))]


def capture(arguments: argparse.Namespace) -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained(
        arguments.out / "model", dtype="float32"
    )
    _, held_out = read_text(arguments.text, arguments.length)
    counts = [CALIBRATION_WINDOWS, arguments.windows]
    if not 0 < arguments.windows <= (most := len(held_out) - CALIBRATION_WINDOWS):
        raise SystemExit(f"--windows must be from 1 to {most}")
    chosen = shuffled(held_out, arguments.seed)[: sum(counts)].split(counts)
    for name, windows in zip(("calibration", "drift"), chosen, strict=True):
        path = arguments.out / f"{name}.safetensors"
        with torch.no_grad(), assay.capture(model.to(DEVICE), path):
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
