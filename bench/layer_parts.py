"""Times the causal convolution and the gated norm in bf16, beside a copy and FLA's.

Needs a GPU, the assay package and fla-core. Each result is first held against FLA's.
"""

from collections.abc import Callable
from functools import partial

import chart
import fla
import torch
from assay import ops
from fla.modules.causal_conv1d import causal_conv1d
from fla.modules.norm.fused_norm_gate import rms_norm_gated
from ncp import require_close
from peers import device_microseconds
from torch import Tensor

TOKENS, WIDTH, HEAD, SEQUENCES, TAPS = 32_768, 8192, 128, 4, 4
Function = Callable[..., Tensor]

CONVOLUTIONS: tuple[Function, Function] = (
    lambda x, weight: ops.causal_conv(x, weight)[0],
    lambda x, weight: causal_conv1d(x, weight, activation="silu")[0],
)
NORMS: tuple[Function, Function] = ops.gated_norm, partial(rms_norm_gated, bias=None)
CASES = {
    "convolution": (CONVOLUTIONS, [(SEQUENCES, TOKENS // SEQUENCES, WIDTH), (WIDTH, TAPS)]),
    "gated norm": (NORMS, [(TOKENS, WIDTH), (TOKENS, WIDTH), (WIDTH,)]),
    f"the same, by heads of {HEAD}": (NORMS, [*[(TOKENS * WIDTH // HEAD, HEAD)] * 2, (HEAD,)]),
}


def randn(shape: tuple[int, ...]) -> Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def measure(
    function: Function, inputs: list[Tensor], upstream: Tensor
) -> tuple[list[Tensor], list[float]]:
    """The output and the gradients, and the times forward and backward."""
    out = function(*inputs)
    backward = partial(torch.autograd.grad, out, inputs, upstream, retain_graph=True)
    results = [out.detach(), *backward()]
    return results, [device_microseconds(x) for x in (partial(function, *inputs), backward)]


def main() -> None:
    block = randn((TOKENS, WIDTH))
    per_byte = device_microseconds(partial(block.clone().copy_, block)) / (2 * block.nbytes)
    rows = []
    for name, (functions, shapes) in CASES.items():
        inputs, upstream = [randn(shape).requires_grad_() for shape in shapes], randn(shapes[0])
        (found, ours), (expected, theirs) = (measure(f, inputs, upstream) for f in functions)
        for x, y in zip(found, expected, strict=True):
            require_close(name, x, y.float(), 2**-7)
        read = sum(x.nbytes for x in inputs)
        row = {"": name}
        for i, way in enumerate(("forward", "backward")):
            share = ((i + 1) * read + upstream.nbytes) * per_byte / ours[i]
            row |= {way: f"{ours[i]:.0f} ({share:.0%})", f"FLA {way}": f"{theirs[i]:.0f}"}
        rows.append(row)
    caption = (
        f"Median µs on an {torch.cuda.get_device_name()}, with the share of a copy's "
        f"{1e-6 / per_byte:.2f} TB/s, beside FLA {fla.__version__}:"
    )
    chart.store_table("layer-parts", caption, rows)


if __name__ == "__main__":
    main()
