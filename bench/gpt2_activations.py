"""Writes inputs of delta.prefill whose q, k and v are those of GPT-2's attention on real text.

They have a trained model's outlier channels and correlated keys. GPT-2 has no gates, so beta and g
come from its hidden states through random projections, in the way that Qwen3.5 computes them.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from transformers import AutoModel, AutoTokenizer

MODEL = "openai-community/gpt2"
LAYERS = (0, 5, 11)
LENGTH = 1000


def inputs_of(layer: Any, hidden: Any, heads: int) -> dict[str, Any]:
    hidden = layer.ln_1(hidden)
    q, k, v = layer.attn.c_attn(hidden).unflatten(-1, (3, heads, -1)).unbind(1)
    raw = torch.nn.functional.normalize(hidden, dim=-1) @ torch.randn(hidden.shape[-1], 2 * heads)
    a, b = raw.chunk(2, dim=-1)
    # From heads that forget within a few tokens to heads that remember a thousand.
    rates = torch.logspace(0, -3, heads)
    narrow = {"q": q, "k": k, "v": v, "beta": b.sigmoid()}
    tensors = {name: tensor.bfloat16().contiguous() for name, tensor in narrow.items()}
    return tensors | {"g": -rates * torch.nn.functional.softplus(a)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a text file")
    parser.add_argument("folder", type=Path, help="where the safetensors files go")
    arguments = parser.parse_args()

    torch.manual_seed(0)
    tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL)
    text = " ".join(arguments.text.read_text(encoding="utf-8").split())
    tokens = tokenizer(text, return_tensors="pt", truncation=True, max_length=LENGTH).input_ids
    arguments.folder.mkdir(parents=True, exist_ok=True)
    with torch.no_grad():
        hidden_states = model(tokens, output_hidden_states=True).hidden_states
        for index in LAYERS:
            save_file(
                inputs_of(model.h[index], hidden_states[index][0], model.config.n_head),
                arguments.folder / f"gpt2-layer{index}.safetensors",
                {"options": json.dumps({"l2norm": True})},
            )


if __name__ == "__main__":
    main()
