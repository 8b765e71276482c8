"""Times the forward and backward pass of FLA's layers in bf16, as they are and patched.

Needs a GPU, the assay package, flash-linear-attention and, on Hopper, Triton 3.7.1 or TileLang.
"""

import os

import assay
import chart
import fla
import torch
from fla.layers import GatedDeltaNet, GatedDeltaProduct
from ncp import require_close
from peers import device_microseconds
from torch import Tensor, nn

BATCH, TOKENS = 8, 4096
HEADS = {"head_dim": 128, "expand_v": 1}
LAYERS = {
    "GatedDeltaProduct, n = 2, width 1024, 8 heads": lambda: GatedDeltaProduct(
        hidden_size=1024, num_heads=8, num_householder=2, **HEADS
    ),
    "GatedDeltaNet, width 2048, 16/32 heads": lambda: GatedDeltaNet(
        hidden_size=2048, num_heads=16, num_v_heads=32, **HEADS
    ),
}


def measure(layer: nn.Module, x: Tensor, upstream: Tensor) -> tuple[Tensor, float, float]:
    """The gradient of x, the milliseconds, and the peak GB beyond weights and inputs."""

    def step() -> Tensor:
        return torch.autograd.grad(layer(x)[0], [x, *layer.parameters()], upstream)[0]

    gradient = step()
    time = device_microseconds(step)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    step()
    return gradient, time / 1e3, (torch.cuda.max_memory_allocated() - before) / 1e9


def main() -> None:
    os.environ["FLA_FLASH_QLA"] = "0"  # Or FLA hands its work to FlashQLA.
    rows = []
    for name, make in LAYERS.items():
        torch.manual_seed(0)
        layer = make().to("cuda", torch.bfloat16)  # type: ignore[no-untyped-call]
        x, upstream = torch.randn(2, BATCH, TOKENS, layer.hidden_size, device="cuda").bfloat16()
        expected, theirs, their_peak = measure(layer, x.requires_grad_(), upstream)
        with assay.patch(layer):
            found, ours, our_peak = measure(layer, x, upstream)
        require_close(name, found, expected.float(), 2**-5)
        rows.append(
            {
                "layer": name,
                f"FLA {fla.__version__}": f"{theirs:.1f} ({their_peak:.1f})",
                "patched": f"{ours:.1f} ({our_peak:.1f})",
                "speed-up": f"{theirs / ours:.2f}",
            }
        )
    caption = f"Median ms on an {torch.cuda.get_device_name()}, with the peak GB:"
    chart.store_table("layer-training", caption, rows)


if __name__ == "__main__":
    main()
