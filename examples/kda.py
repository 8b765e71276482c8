"""KDA, the delta rule with a gate for each key channel, as an operation of the user's own.

assay check examples/kda.py:chunked --op kda     passes
assay check examples/kda.py:factored --op kda    fails under strong decay
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import assay
import numpy as np
import torch

Array = Any
CHUNK = 16


def generate(
    rng: np.random.Generator,
    tokens: int,
    heads: int,
    key_dim: int,
    value_dim: int,
    *,
    decay: tuple[float, float],
) -> dict[str, Array]:
    q, k = rng.normal(size=(2, tokens, heads, key_dim))
    return {
        "q": q / np.linalg.norm(q, axis=-1, keepdims=True),
        "k": k / np.linalg.norm(k, axis=-1, keepdims=True),
        "v": rng.normal(size=(tokens, heads, value_dim)),
        "g": np.log(rng.uniform(*decay, size=(tokens, heads, key_dim))),
        "beta": rng.uniform(size=(tokens, heads)),
        "initial_state": rng.normal(size=(heads, key_dim, value_dim)),
    }


def by_tokens(
    round: assay.Rounding, q: Array, k: Array, v: Array, g: Array, beta: Array, initial_state: Array
) -> tuple[Array, Array]:
    state, o = initial_state, np.empty_like(v)
    for t in range(len(q)):
        state = round.exp(g[t])[:, :, None] * state
        key = round(k[t][:, None, :])
        correction = beta[t][:, None, None] * (v[t][:, None, :] - key @ round(state))
        state = round.state(state + key.swapaxes(1, 2) @ round(correction))
        o[t] = (round(q[t][:, None, :]) @ round(state))[:, 0]
    return o, state


def in_chunks(
    round: assay.Rounding, q: Array, k: Array, v: Array, g: Array, beta: Array, initial_state: Array
) -> tuple[Array, Array]:
    """A chunked kernel rounds other operands, so the honest models need this form too."""
    state, o = initial_state, np.empty_like(v)
    for start in range(0, len(q), CHUNK):
        rows = slice(start, start + CHUNK)
        query, key, value, gate, b = (x[rows].swapaxes(0, 1) for x in (q, k, v, g, beta[..., None]))
        total = gate.cumsum(1)
        faded = key[:, None] * round.exp(np.minimum(total[:, :, None] - total[:, None], 0))
        overlaps, scores = (np.einsum("hic,hijc->hij", x, faded) for x in (key, query))
        missing = b * (value - round(key * round.exp(total)) @ round(state))
        system = np.eye(total.shape[1], dtype=q.dtype) + b * np.tril(overlaps, -1)
        written = round(np.linalg.solve(system, missing))
        read = round(query * round.exp(total)) @ round(state) + round(np.tril(scores)) @ written
        o[rows] = read.swapaxes(0, 1)
        kept = round.exp(total[:, -1, :, None]) * state
        state = round.state(kept + round(faded[:, -1].swapaxes(1, 2)) @ written)
    return o, state


assay.register(
    "kda",
    sizes={
        "tokens": [1, 2, 15, 16, 17, 33, 130],
        "heads": [1, 3],
        "key_dim": [4, 32, 64],
        "value_dim": [4, 48],
    },
    inputs={
        "q": "[tokens, heads, key_dim]",
        "k": "[tokens, heads, key_dim]",
        "v": "[tokens, heads, value_dim]",
        "g": "fp32[tokens, heads, key_dim]",
        "beta": "fp32[tokens, heads]",
        "initial_state": "fp32[heads, key_dim, value_dim]",
    },
    outputs={"o": "[tokens, heads, value_dim]", "final_state": "fp32[heads, key_dim, value_dim]"},
    independent=["heads"],
    families={
        "ordinary": partial(generate, decay=(0.5, 1)),
        "slow-decay": partial(generate, decay=(0.99, 1)),
        "strong-decay": partial(generate, decay=(1e-9, 1e-2)),
    },
    reference=[by_tokens, in_chunks],
)


# --- Two kernels to check. They round matrix operands to the input type, as tensor cores do.


def kernel(
    decays: Callable[[Array], Array],
    q: Array,
    k: Array,
    v: Array,
    g: Array,
    beta: Array,
    initial_state: Array,
) -> tuple[Array, Array]:
    dtype, state, rows = v.dtype, initial_state, []

    def dot(a: Array, b: Array) -> Array:
        return a.to(dtype).float() @ b.to(dtype).float()

    pieces = (x.transpose(0, 1).float().split(CHUNK, dim=1) for x in (q, k, v, g, beta[..., None]))
    for query, key, value, gate, strength in zip(*pieces, strict=True):
        total = gate.cumsum(1)
        faded = key[:, None] * decays(total)  # [head, reader, writer, channel]
        overlaps, scores = ((x[:, :, None] * faded).sum(-1).tril() for x in (key, query))
        missing = strength * (value - dot(key * total.exp(), state))
        written = torch.linalg.solve_triangular(
            strength * overlaps, missing, upper=False, unitriangular=True
        )
        rows.append(dot(query * total.exp(), state) + dot(scores, written))
        state = total[:, -1, :, None].exp() * state + dot(faded[:, -1].mT, written)
    return torch.cat(rows, dim=1).transpose(0, 1), state


def chunked(**tensors: Array) -> tuple[Array, Array]:
    return kernel(lambda total: (total[:, :, None] - total[:, None]).exp(), **tensors)


def factored(**tensors: Array) -> tuple[Array, Array]:
    """Saves most of the exponentials, and overflows once a chunk's gates sum to less than −88."""
    return kernel(lambda total: total.exp()[:, :, None] * (-total).exp()[:, None], **tensors)
