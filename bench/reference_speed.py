"""Times the fp64 reference beside the usual PyTorch float64 token loop, both on one core."""

import os
import time
from collections.abc import Callable
from typing import Any

import assay
import torch

TOKENS, HEADS, HEAD_SIZE = 512, 8, 128


def token_loop(q: Any, k: Any, v: Any, beta: Any, g: Any) -> Any:
    state = torch.zeros(HEADS, HEAD_SIZE, HEAD_SIZE, dtype=q.dtype)
    o = torch.empty_like(v)
    for t in range(TOKENS):
        state = state * g[t, :, None, None].exp()
        correction = beta[t, :, None] * (v[t] - torch.einsum("hk,hkv->hv", k[t], state))
        state = state + k[t, :, :, None] * correction[:, None, :]
        o[t] = torch.einsum("hk,hkv->hv", q[t], state)
    return o


def seconds(call: Callable[[], Any]) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start


def main() -> None:
    os.environ["ASSAY_THREADS"] = "1"
    torch.set_num_threads(1)
    q, k, v = torch.randn(3, TOKENS, HEADS, HEAD_SIZE, dtype=torch.float64)
    beta, decay = torch.rand(2, TOKENS, HEADS, dtype=torch.float64)
    inputs = {"q": q, "k": k / k.norm(dim=-1, keepdim=True), "v": v, "beta": beta, "g": -decay / 10}
    calls = (lambda: token_loop(**inputs), lambda: assay.reference.run("delta.prefill", **inputs))
    rounds = [[seconds(call) for call in calls] for _ in range(7)]
    loop, reference = (min(times) for times in zip(*rounds, strict=True))
    print(f"loop {loop:.3f} s, reference {reference:.3f} s, ratio {loop / reference:.1f}")


if __name__ == "__main__":
    main()
