"""Kernels as a user might write them, in the operation's own signature."""

from itertools import pairwise

import torch


def token_loop(
    q, k, v, beta, g=None, initial_state=None, cu_seqlens=None, scale=None, l2norm=False
):
    wide = torch.promote_types(v.dtype, torch.float32)
    o = torch.empty(len(q), *v.shape[1:], dtype=v.dtype)
    q, k = (x.to(wide).repeat_interleave(v.shape[1] // x.shape[1], dim=1) for x in (q, k))
    if l2norm:
        q, k = (x * (x.square().sum(-1, keepdim=True) + 1e-6).rsqrt() for x in (q, k))
    scale = q.shape[-1] ** -0.5 if scale is None else scale
    updates = len(k) // max(len(q), 1)
    bounds = [0, len(q)] if cu_seqlens is None else cu_seqlens.tolist()
    states = torch.zeros(len(bounds) - 1, v.shape[1], k.shape[2], v.shape[2], dtype=wide)
    if initial_state is not None:
        states += initial_state
    for state, (begin, end) in zip(states, pairwise(bounds), strict=True):
        for t in range(begin, end):
            if g is not None:
                state *= g[t].exp()[:, None, None]
            for row in range(t * updates, (t + 1) * updates):
                missing = v[row, :, None] - k[row, :, None] @ state
                state.baddbmm_(k[row, :, :, None], beta[row, :, None, None] * missing)
            o[t] = scale * (q[t, :, None] @ state)[:, 0]
    return o, states


def forgets_state(initial_state=None, **arguments):
    return token_loop(**arguments)
