"""A kernel that needs no PyTorch, and its declaration."""

import numpy as np

DECLARATION = {
    "op": "delta.prefill",
    "precision": "fp32",
    "arrays": "numpy",
    "domain": {
        **dict.fromkeys(["sequences", "group", "updates"], 1),
        **dict.fromkeys(["gate", "initial_state"], True),
        "l2norm": False,
        "scale": "default",
    },
}


def prefill(q, k, v, beta, g, initial_state, xp=np, **unused):
    dtype = v.dtype
    q, k, v, beta = (x.astype("float32") for x in (q, k, v, beta))
    state, rows = initial_state[0], [v[:0]]
    for t in range(len(q)):
        state = xp.exp(g[t])[:, None, None] * state
        missing = v[t][:, None] - k[t][:, None] @ state
        state = state + k[t][:, :, None] * (beta[t][:, None, None] * missing)
        rows.append((q[t][:, None] @ state)[None, :, 0])
    return (xp.concatenate(rows) * q.shape[-1] ** -0.5).astype(dtype), state[None]


def slips_after_a_chunk(g, **rest):
    """Its last head does not decay at token 64."""
    g = g.copy()
    g[64:65, -1] = 0
    return prefill(g=g, **rest)
