"""Confirms what docs/audit.md reports of PyTorch, with nothing from assay."""

import subprocess
import sys

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import cross_entropy, layer_norm, scaled_dot_product_attention

for device in ["cpu", *["cuda"] * torch.cuda.is_available()]:
    logits = torch.tensor([[0.0, -6.0]], dtype=torch.bfloat16, device=device, requires_grad=True)
    label = torch.tensor([0], device=device)
    loss, exact = cross_entropy(logits, label), cross_entropy(logits.double(), label)
    (gradient,) = torch.autograd.grad(loss, logits)
    print(
        f"{device}, bf16 logits 0 and -6: loss {loss.item():.5f}, not {exact.item():.5f};", end=""
    )
    print(" gradient", [round(x, 5) for x in gradient[0].tolist()])
    if device == "cpu":
        assert loss == 0, "it no longer rounds the sum of the exponentials"
        assert gradient[0, 0] == 0
    else:
        assert abs(loss / exact - 1) < 2**-8

    flat = cross_entropy(torch.zeros(1, 66000, dtype=torch.float16, device=device), label)
    print(f"{device}, 66,000 equal fp16 logits: loss {flat.item():.2f}, and log(66000) is 11.10")
    assert flat.isinf() == (device == "cpu")

    nothing = cross_entropy(logits, torch.tensor([-100], device=device))
    print(f"{device}, every label ignored: loss {nothing.item()}")
    assert nothing.isnan()


def weight_gradient(dtype: torch.dtype) -> float:
    x = torch.tensor([[100, 100.5]], dtype=dtype)
    weight = torch.ones(2, dtype=dtype, requires_grad=True)
    return float(torch.autograd.grad(layer_norm(x, [2], weight)[0, 0], weight)[0][0])


narrow, exact = weight_gradient(torch.bfloat16), weight_gradient(torch.float64)
print(f"cpu, LayerNorm of bf16 100 and 100.5: d_weight[0] is {narrow:.2f}, not {exact:.2f}")
assert abs(narrow - exact) > 0.9, "it no longer saves the mean in bf16"


def stepped(gradient: torch.Tensor, fused: bool) -> list[float]:
    weight = torch.zeros(2, 2, requires_grad=True)
    weight.grad = gradient
    torch.optim.AdamW([weight], lr=1, fused=fused).step()
    return [round(x) for x in weight.flatten().tolist()]


transposed = torch.tensor([[1.0, 1], [-1, 1]]).T
fused, plain = stepped(transposed, True), stepped(transposed, False)
print(f"cpu, fused AdamW on a transposed gradient: {fused}, not {plain}")
assert fused != plain, "it now follows the gradient's strides"
assert stepped(transposed.contiguous(), True) == plain

# In a process of its own, since the error leaves the device unusable.
UNALIGNED = """
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
rows = torch.ones(1 + 2 * 16 * 65, dtype=torch.bfloat16, device="cuda")[1:].view(1, 2, 16, 65)
x = rows[..., :64].requires_grad_()
with sdpa_kernel(SDPBackend.{}_ATTENTION):
    out = torch.nn.functional.scaled_dot_product_attention(x, x, x, is_causal=True)
torch.autograd.grad(out, x, x.detach())[0].cpu()
"""
for backend in ("FLASH", "CUDNN") if torch.cuda.is_available() else ():
    run = subprocess.run([sys.executable, "-c", UNALIGNED.format(backend)], capture_output=True)
    print(f"{backend} attention on rows that are not aligned: status {run.returncode}")
    assert run.returncode != 0, "it now copies such a view"
    assert backend == "CUDNN" or b"misaligned address" in run.stderr, "it now refuses such a view"


def attention(backend: SDPBackend, x: torch.Tensor) -> torch.Tensor:
    with sdpa_kernel(backend):
        return scaled_dot_product_attention(x, x, x, is_causal=True)


def flash_outcome(sequences: int) -> str:
    x = torch.ones(sequences, 1, 2, 64, dtype=torch.bfloat16, device="cuda")
    try:
        attention(SDPBackend.FLASH_ATTENTION, x).cpu()
    except RuntimeError as error:
        return str(error).partition("\n")[0]
    return "runs"


if torch.cuda.is_available():
    x = torch.randn(2, 2, 16, 64, dtype=torch.bfloat16, device="cuda", requires_grad=True)
    # The gap between the two sequences holds NaN, which shows a read from it.
    room = torch.full((2**32 + 2**12,), torch.nan, dtype=torch.bfloat16, device="cuda")
    far = room.as_strided(x.shape, (2**32 + 256, 1024, 64, 1)).copy_(x.detach())
    near, wrapped = (
        torch.autograd.grad(attention(SDPBackend.CUDNN_ATTENTION, x), x, upstream)[0]
        for upstream in (x.detach(), far)
    )
    print(f"cuDNN attention, an upstream stride past 2^32: {int(wrapped.isnan().sum())} NaN")
    assert near.isfinite().all()
    assert wrapped.isnan().any(), "its offsets no longer wrap"

    below, above = flash_outcome(65_535), flash_outcome(65_536)
    print(f"flash attention on 65,535 sequences: {below}; 65,536: {above}")
    assert below == "runs"
    assert "invalid" in above, "its grid now takes more"
