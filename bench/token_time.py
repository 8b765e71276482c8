"""Times one output token of a patched model with Qwen3.5-4B's shapes, for each state format.

Needs a GPU, the assay package and transformers. The weights are random, and the context has 512
tokens. A step is one CUDA graph, and the formats take turns, a whole period at a time.

transformers spells out its norms, and copies the keys and values for each head of a group. No
server does, and either would hide the states' share. So both are replaced here, for every format.
"""

import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import assay
import chart
import torch
import transformers
from torch import Tensor
from torch.nn import functional

CONTEXT, PERIOD, SAMPLES = 512, 8, 5
ROOM = CONTEXT + PERIOD * (SAMPLES + 2)
BATCHES = (1, 4, 16, 64, 128, 256)
STATES = ("fp32", "bf16", "pace-4", "pace-4-8")
SHAPES = {
    "vocab_size": 248_320,
    "hidden_size": 2560,
    "intermediate_size": 9216,
    "num_hidden_layers": 32,
    "num_attention_heads": 16,
    "num_key_value_heads": 4,
    "head_dim": 256,
    "linear_num_key_heads": 16,
    "linear_num_value_heads": 32,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
    "tie_word_embeddings": True,
}


def grouped_attention(
    _module: Any, q: Tensor, k: Tensor, v: Tensor, mask: Tensor, scaling: float, **_rest: Any
) -> tuple[Tensor, None]:
    """The heads of a group become rows of one product. `mask` is [tokens, keys], and is added."""
    scores = (q.reshape(*k.shape[:2], -1, q.shape[3]) @ k.mT).unflatten(2, (-1, q.shape[2]))
    weights = torch.add(mask, scores, alpha=scaling).softmax(-1).flatten(2, 3)
    return (weights @ v).view(q.shape).transpose(1, 2), None


def build(shapes: dict[str, Any]) -> Any:
    transformers.AttentionInterface.register("grouped", grouped_attention)
    model = transformers.AutoModelForCausalLM.from_config(
        transformers.Qwen3_5TextConfig(**shapes),
        dtype=torch.bfloat16,
        attn_implementation="grouped",
    )
    for norm in model.modules():
        if type(norm).__name__ == "Qwen3_5RMSNorm":
            gain = 1 + norm.weight
            norm.forward = partial(
                functional.rms_norm, normalized_shape=gain.shape, weight=gain, eps=norm.eps
            )
    return model.eval()


def decoder(model: Any, batch: int) -> Callable[[], None]:
    """Prefills one sequence, and gives the batch copies of its cache. Returns a greedy step."""
    cache = transformers.StaticCache(config=model.config, max_cache_len=ROOM)
    places = torch.arange(ROOM)

    def advance(tokens: Tensor, positions: Tensor) -> Tensor:
        mask = torch.where(places <= positions[:, None], 0, -torch.inf).to(model.dtype)
        logits = model(
            tokens,
            attention_mask={"full_attention": mask, "linear_attention": None},
            position_ids=positions.expand(len(tokens), -1),
            cache=cache,
            logits_to_keep=1,
        ).logits
        return logits.argmax(-1)

    first = advance(torch.randint(model.config.vocab_size, (1, CONTEXT)), places[:CONTEXT])
    cache.reorder_cache(torch.zeros(batch, dtype=torch.long))
    tokens, position = first.repeat(batch, 1), torch.tensor([CONTEXT])

    def step() -> None:
        tokens.copy_(advance(tokens, position))
        position.add_(1)

    return step


def patched(model: Any, state: str) -> Any:
    layers = model.config.layer_types.count("linear_attention")
    wide = [range(0, model.config.linear_num_value_heads, 4)] * layers
    return assay.patch(model, state, wide if state == "pace-4-8" else None)


def megabytes_per_sequence(model: Any, state: str) -> float:
    """What PyTorch's allocator hands out for a longer batch's cache, attention's included."""
    with patched(model, state):
        steps, allocated = [], []
        for batch in (1, 1, 65):
            before = torch.cuda.memory_allocated()
            steps.append(decoder(model, batch))
            allocated.append(torch.cuda.memory_allocated() - before)
    return float((allocated[2] - allocated[1]) / 64e6)


def captured(model: Any, state: str, batch: int) -> Callable[[], None]:
    graph = torch.cuda.CUDAGraph()
    with patched(model, state):
        step = decoder(model, batch)
        step()
        with torch.cuda.graph(graph):
            step()
        # The graph holds the addresses of the cache and of the patch's own tensors.
        kept = step, [module.forward for module in model.modules()]
    return partial(lambda _kept: graph.replay(), kept)


def period_milliseconds(step: Callable[[], None]) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(PERIOD):
        step()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end) / PERIOD)


def row_for(model: Any, batch: int) -> dict[str, str]:
    steps = [captured(model, state, batch) for state in STATES]
    samples = [[period_milliseconds(step) for step in steps] for _ in range(SAMPLES + 1)][1:]
    times = dict(zip(STATES, map(statistics.median, zip(*samples, strict=True)), strict=True))
    row = {"batch": str(batch)}
    for state, time in times.items():
        change = f" ({time / times['bf16'] - 1:+.1%})".replace("-", "−")
        row[f"`{state}`"] = f"{time:.2f}" + (change if state.startswith("pace") else "")
    return row


def main() -> None:
    with torch.device("cuda"), torch.no_grad():
        model = build(SHAPES)
        rows = [row_for(model, batch) for batch in BATCHES]
        sizes = {f"`{state}`": f"{megabytes_per_sequence(model, state):.1f}" for state in STATES}
    rows.append({"batch": "MB allocated for a sequence", **sizes})
    caption = f"Median ms for a token on an {torch.cuda.get_device_name()}, against `bf16`:"
    chart.store_table("token-time", caption, rows)


if __name__ == "__main__":
    main()
