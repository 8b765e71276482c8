"""Liger's kernels. Many overwrite their inputs or gradients by design, so they get copies."""

import importlib
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from exhibit import DEVICE, HALF, Exhibit, randn
from torch import Tensor


def liger(module: str, function: str, *more: Any) -> Callable[..., Any]:
    """`more` follows the example's arguments."""

    def kernel(*arguments: Any) -> Any:
        ops = importlib.import_module(f"liger_kernel.ops.{module}")
        copies = [x.clone() if isinstance(x, Tensor) else x for x in arguments]
        returned = getattr(ops, f"Liger{function}Function").apply(*copies, *more)
        outputs = returned if isinstance(returned, tuple) else (returned,)
        return [x * 1 for x in outputs if x is not None]

    kernel.__qualname__ = f"Liger{function}"
    return kernel


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.layer_norm(x.float(), weight.shape, weight.float(), bias.float(), 1e-6).to(x.dtype)


def _normalised(x: Tensor) -> Tensor:
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6)


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return weight * _normalised(x.float()).to(x.dtype)


def poly_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    w0, w1, w2 = weight.float()
    wide = x.float()
    terms = w0 * _normalised(wide**3) + w1 * _normalised(wide**2) + w2 * _normalised(wide)
    return (terms + bias.float()).to(x.dtype)


def dynamic_tanh(x: Tensor, alpha: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    return (gamma.float() * torch.tanh(alpha.view(()) * x.float()) + beta.float()).to(x.dtype)


def token_losses(logits: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(logits, labels, reduction="none")


def capped_loss(logits: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(30 * torch.tanh(logits / 30), labels)


def total_variation(p: Tensor, q: Tensor) -> Tensor:
    return (p - q).abs().sum() / (2 * len(p))


def js_divergence(log_q: Tensor, log_p: Tensor) -> Tensor:
    log_mean = torch.logaddexp(log_p, log_q) - torch.tensor(2.0).log().item()
    both = log_p.exp() * (log_p - log_mean) + log_q.exp() * (log_q - log_mean)
    return both.sum() / (2 * len(log_p))


def _turned(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    return x * cos[:, None] + torch.cat([-second, first], -1) * sin[:, None]


def rope(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
    return _turned(q, cos, sin), _turned(k, cos, sin)


_SECTIONS = [4, 6, 6]


def multimodal_rope(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
    def mixed(table: Tensor) -> Tensor:
        time, height, width = table
        parts = zip(*(x.split(_SECTIONS * 2, -1) for x in (time, height, width)), strict=True)
        return torch.cat([each[i % 3] for i, each in enumerate(parts)], -1)

    return rope(q, k, mixed(cos), mixed(sin))


def _rope_example(*lead: int) -> tuple[Tensor, ...]:
    """As in a model's forward pass, every sequence has the positions 0, 1, 2 and so on."""
    angles = (torch.arange(12)[:, None] * 1e4 ** -torch.linspace(0, 1, 16)).repeat(1, 2)
    angles = angles.repeat(*lead, 1, 1).to(DEVICE)
    return randn(2, 4, 12, 32), randn(2, 2, 12, 32), angles.cos(), angles.sin()


def _rows(dtype: torch.dtype, vectors: int) -> Callable[[], tuple[Tensor, ...]]:
    return lambda: (randn(8, 128, dtype=dtype), *(randn(128, dtype=dtype) for _ in range(vectors)))


def _labelled() -> tuple[Tensor, Tensor]:
    return randn(8, 128), torch.randint(128, (8,)).to(DEVICE)


def _exhibit(name: str, releases: str, fault: str, *parts: Any, **more: Any) -> Exhibit:
    faulty, fixed = releases.split()
    return Exhibit(name, "liger-kernel", faulty, fixed, fault, *parts, **more)


_LAYER_NORM = liger("layer_norm", "LayerNorm", 1e-6), layer_norm
_RMS_NORM = liger("rms_norm", "RMSNorm", 1e-6, 0.0, "llama", False), rms_norm
_LOSS = "cross_entropy", "CrossEntropy", None, -100, 0.0, 0.0

EXHIBITS = [
    _exhibit(
        "layer-norm-padding",
        "0.5.3 0.5.4",
        "LayerNorm counts a tile's padding in the variance",
        *_LAYER_NORM,
        _rows(torch.float32, 2),
    ),
    _exhibit(
        "layer-norm-statistics",
        "0.8.3 0.8.4",
        "LayerNorm saves the mean and 1/σ in the input type",
        *_LAYER_NORM,
        _rows(HALF, 2),
    ),
    _exhibit(
        "rms-norm-weight-gradient",
        "0.6.4 0.6.5",
        "RMSNorm sums the weight's gradient in the input type, from 32,768 rows on",
        *_RMS_NORM,
        _rows(HALF, 1),
        needs_gpu=True,
    ),
    _exhibit(
        "rms-norm-offset",
        "0.6.0 0.6.1",
        "an offset in RMSNorm wraps past 2³¹ elements",
        *_RMS_NORM,
        _rows(HALF, 1),
        needs_gpu=True,
    ),
    _exhibit(
        "poly-norm-overflow",
        "0.8.4 0.8.7",
        "PolyNorm takes sixth powers in the input type",
        liger("poly_norm", "PolyNorm", 1e-6, False),
        poly_norm,
        lambda: tuple(randn(*shape, dtype=torch.float16) for shape in [(8, 128), (3,), ()]),
    ),
    _exhibit(
        "dynamic-tanh-grid",
        "0.8.4 0.8.7",
        "DyT cannot launch on more than 65,535 rows",
        liger("dyt", "DyT"),
        dynamic_tanh,
        lambda: (randn(8, 128), randn(1), randn(128), randn(128)),
        needs_gpu=True,
    ),
    _exhibit(
        "token-losses-gradient",
        "0.5.8 0.5.9",
        "cross-entropy with no reduction scales every row by the first upstream gradient",
        liger(*_LOSS, "none", None, False),
        token_losses,
        _labelled,
    ),
    _exhibit(
        "capped-loss-padding",
        "0.8.3 0.8.4",
        "cross-entropy with a soft cap counts a tile's padding as logits of −30",
        liger(*_LOSS, "mean", 30.0, False, False, False),
        capped_loss,
        _labelled,
    ),
    _exhibit(
        "js-divergence-underflow",
        "0.8.3 0.8.4",
        "the JS divergence is NaN where both probabilities underflow",
        liger("jsd", "JSD", None, 0.5, -100),
        js_divergence,
        lambda: (randn(8, 128).log_softmax(-1), randn(8, 128).detach().log_softmax(-1)),
    ),
    _exhibit(
        "total-variation-ties",
        "0.8.3 0.8.4",
        "the total variation has a gradient of −1/2 where the two probabilities are equal",
        liger("tvd", "TVDLoss", None, "batchmean", -100),
        total_variation,
        lambda: (randn(8, 128).softmax(-1), randn(8, 128).detach().softmax(-1)),
    ),
    _exhibit(
        "rope-batch",
        "0.5.2 0.5.3",
        "RoPE gives every sequence the angles of the first",
        liger("rope", "Rope"),
        rope,
        lambda: _rope_example(2),
    ),
    _exhibit(
        "multimodal-rope-batch",
        "0.5.0 0.5.2",
        "Qwen2-VL's RoPE leaves the batch out of its tables' offsets",
        liger("qwen2vl_mrope", "Qwen2VLMRope", _SECTIONS),
        multimodal_rope,
        lambda: _rope_example(3, 2),
    ),
]
