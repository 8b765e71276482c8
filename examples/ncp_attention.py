"""Judges PyTorch's attention kernels against ncp.attention and ncp.attention_backward.

    python examples/ncp_attention.py --device cuda --reports reports

Each kernel has a process of its own, so that they compile side by side.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import assay
import torch
from ncp_operations import first_visible, visible
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, flex_attention, sdpa_kernel, varlen

Attention = Callable[[Tensor, Tensor, Tensor, int, Tensor | None], Tensor]

PADDED_TOKENS = 256
# Some of these kernels read 16 bytes at a time, and none is meant for no tokens.
USUAL = {"layout": "contiguous", "head_width": [16, 64, 128], "tokens": {"min": 1}}
HALF = USUAL | {"dtype": ["bf16", "fp16"]}
ONE_VARIANT = USUAL | {
    "dtype": "bf16",
    "heads": 2,
    "head_width": 64,
    "tokens": {"min": 1, "max": PADDED_TOKENS - 1},
}


def masked(
    backend: SDPBackend, q: Tensor, k: Tensor, v: Tensor, window: int, cu_seqlens: Tensor | None
) -> Tensor:
    mask = visible(q, window, cu_seqlens)
    with sdpa_kernel(backend):
        by_head = [x.transpose(0, 1)[None] for x in (q, k, v)]
        return functional.scaled_dot_product_attention(*by_head, mask)[0].transpose(0, 1)


def windowed(q: Tensor, k: Tensor, v: Tensor, window: int, cu_seqlens: Tensor | None) -> Tensor:
    """FlashAttention takes no mask, but it does take documents and a window."""
    whole = torch.tensor([0, len(q)], dtype=torch.int32, device=q.device)
    offsets = whole if cu_seqlens is None else cu_seqlens
    longest = int(offsets.diff().max())
    return varlen.varlen_attn(
        q, k, v, offsets, offsets, longest, longest, window_size=(window - 1, 0)
    )


@cache
def compiled_flex(device: torch.device) -> Callable[..., Tensor]:
    plain = flex_attention.flex_attention
    return torch.compile(plain, dynamic=False) if device.type == "cuda" else plain


def flex(q: Tensor, k: Tensor, v: Tensor, window: int, cu_seqlens: Tensor | None) -> Tensor:
    first = first_visible(q, window, cu_seqlens)
    blocks = flex_attention.create_block_mask(
        lambda _batch, _head, i, j: (j <= i) & (j >= first[i]), 1, 1, len(q), len(q), q.device
    )
    # On a GPU the forward pass also asks for gradients, and so shares one compilation.
    with torch.set_grad_enabled(q.is_cuda):
        by_head = [
            x.transpose(0, 1)[None].contiguous().requires_grad_(q.is_cuda) for x in (q, k, v)
        ]
        return compiled_flex(q.device)(*by_head, block_mask=blocks)[0].transpose(0, 1)


def padded(
    attend: Attention, q: Tensor, k: Tensor, v: Tensor, window: int, cu_seqlens: Tensor | None
) -> Tensor:
    """For a kernel that compiles for each length. The padding is a last document, of zeros."""
    offsets = [0, len(q)] if cu_seqlens is None else cu_seqlens.tolist()
    longer = [functional.pad(x, (0, 0, 0, 0, 0, PADDED_TOKENS - len(q))) for x in (q, k, v)]
    return attend(*longer, window, torch.tensor([*offsets, PADDED_TOKENS]))[: len(q)]


KERNELS: dict[str, tuple[Attention, dict[str, Any]]] = {
    "math": (partial(masked, SDPBackend.MATH), USUAL),
    "flash-cpu": (partial(masked, SDPBackend.FLASH_ATTENTION), USUAL),
    "efficient": (partial(masked, SDPBackend.EFFICIENT_ATTENTION), USUAL),
    "flash": (windowed, HALF),
    "cudnn": (partial(padded, partial(masked, SDPBackend.CUDNN_ATTENTION)), ONE_VARIANT),
    "flex": (partial(padded, flex), ONE_VARIANT),
}
ON_DEVICE = {
    "cpu": ["math", "flash-cpu", "flex"],
    "cuda": ["math", "efficient", "flash", "cudnn", "flex"],
}


def judge(name: str, device: str, reports: Path) -> bool:
    attend, domain = KERNELS[name]

    def forward(q: Tensor, k: Tensor, v: Tensor, window: int, cu_seqlens: Any = None) -> Tensor:
        return attend(q, k, v, window, cu_seqlens).detach()

    def backward(
        q: Tensor, k: Tensor, v: Tensor, d_out: Tensor, window: int, cu_seqlens: Any = None
    ) -> tuple[Tensor, ...]:
        leaves = [x.detach().requires_grad_() for x in (q, k, v)]
        return torch.autograd.grad(attend(*leaves, window, cu_seqlens), leaves, d_out)

    functions: dict[str, Callable[..., Any]] = {"attention": forward}
    if (name, device) != ("flex", "cpu"):  # It has no backward pass there.
        functions["attention_backward"] = backward
    passed = True
    for op, function in functions.items():
        function.__qualname__ = f"torch-{name}"
        report = assay.check(
            function, op=f"ncp.{op}", device=device, domain=domain, failures=reports / "failures"
        )
        document = {"format": "assay-report", "version": 1, "reports": [report.details]}
        path = reports / f"torch-{name}-{op.replace('_', '-')}.json"
        path.write_text(json.dumps(document, indent=2) + "\n")
        print(str(report).splitlines()[-1] if report else report, flush=True)
        passed &= report.passed
    return passed


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=list(ON_DEVICE), default="cpu")
    parser.add_argument("--reports", type=Path, default=Path("reports"))
    parser.add_argument("--kernel", choices=list(KERNELS), action="append")
    given = parser.parse_args()
    given.reports.mkdir(parents=True, exist_ok=True)
    names = given.kernel or ON_DEVICE[given.device]
    if len(names) == 1:
        torch.set_num_threads(1)
        return judge(names[0], given.device, given.reports)
    command = [sys.executable, __file__, "--device", given.device, "--reports", str(given.reports)]
    children = [subprocess.Popen([*command, "--kernel", name]) for name in names]
    statuses = [child.wait() for child in children]
    return not any(statuses)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
