"""Kernels of FLA, Liger and PyTorch, each with a plain reference and one ordinary call.

    assay check pairs.py:kda.kernel --reference pairs.py:kda.reference \\
        --example pairs.py:kda.example

A recurrence's reference is FLA's own. by_reference.py judges them all.
"""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

Function = Callable[..., Any]
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
EPSILON = 1e-6


class Pair(NamedTuple):
    kernel: Function
    reference: Function
    example: Callable[[], dict[str, Tensor]]


def _found(address: str) -> Any:
    """Only when it is called, so that one library is enough for its own pairs."""
    module, name = address.split(":")
    return getattr(importlib.import_module(module), name)


def _leaf(x: Tensor, dtype: torch.dtype = torch.bfloat16) -> Tensor:
    return x.to(DEVICE, dtype).requires_grad_()


def _normal(**shapes: tuple[int, ...]) -> dict[str, Tensor]:
    return {name: _leaf(torch.randn(shape)) for name, shape in shapes.items()}


# --- FLA's recurrences


def _sequences(names: dict[str, str]) -> dict[str, Tensor]:
    """`names` gives each argument's kind."""
    importlib.import_module("fla_untuned")
    batch, tokens, heads, size = shape = 2, 80, 3, 64
    k = F.normalize(torch.randn(shape), dim=-1)
    kinds = {
        "query": _leaf(F.normalize(torch.randn(shape), dim=-1)),
        "key": _leaf(k),
        "erased": _leaf(-k),
        "damped": _leaf(k * torch.rand(batch, tokens, heads, 1)),
        "value": _leaf(torch.randn(shape)),
        "gate": _leaf(-0.1 * torch.rand(shape[:3]), torch.float32),
        "gates": _leaf(-0.1 * torch.rand(shape), torch.float32),
        "step": _leaf(torch.rand(shape[:3])),
        "bonus": _leaf(torch.randn(heads, size)),
    }
    example = {name: kinds.get(kind, _leaf(torch.rand(shape))) for name, kind in names.items()}
    return example | {"initial_state": _leaf(torch.randn(batch, heads, size, size), torch.float32)}


def _recurrence(
    kernel: str, reference: str, order: str = "", heads_first: bool = False, **more: str
) -> Pair:
    """`more` follows q, k and v in the kernel's order. The reference may have another."""
    names = {"q": "query", "k": "key", "v": "value", **more}

    def on_first_configurations(**x: Tensor) -> Any:
        function = _found(f"fla.ops.{kernel}")
        return function(
            *map(x.get, names), initial_state=x["initial_state"], output_final_state=True
        )

    def token_by_token(**x: Tensor) -> Any:
        def turned(y: Tensor) -> Tensor:
            return y.transpose(1, 2) if heads_first and y.dim() > 2 else y

        given = (turned(x[name]) for name in ["q", "k", "v", *(order.split() or more)])
        o, state = _found(f"fla.ops.{reference}")(
            *given, initial_state=x["initial_state"], output_final_state=True
        )
        return turned(o), state

    return Pair(on_first_configurations, token_by_token, partial(_sequences, names))


gated_delta_rule = _recurrence(
    "gated_delta_rule:chunk_gated_delta_rule",
    "gated_delta_rule.naive:naive_recurrent_gated_delta_rule",
    "beta g",
    g="gate",
    beta="step",
)
kda = _recurrence("kda:chunk_kda", "kda.naive:naive_recurrent_kda", g="gates", beta="step")
gdn2 = _recurrence(
    "gdn2:chunk_gdn2", "gdn2.naive:naive_recurrent_gdn2", g="gates", b="steps", w="steps"
)
gla = _recurrence("gla:chunk_gla", "gla.naive:naive_recurrent_gla", g="gates")
simple_gla = _recurrence(
    "simple_gla:chunk_simple_gla", "simple_gla.naive:naive_recurrent_simple_gla", g="gate"
)
comba = _recurrence(
    "comba:chunk_comba",
    "comba.naive:naive_recurrent_comba",
    "p beta g",
    p="damped",
    g="gate",
    beta="step",
)
delta_rule = _recurrence(
    "delta_rule:chunk_delta_rule",
    "delta_rule.naive:delta_rule_recurrence",
    heads_first=True,
    beta="step",
)
dplr = _recurrence(
    "generalized_delta_rule.dplr:chunk_dplr_delta_rule",
    "generalized_delta_rule.dplr.naive:dplr_recurrence",
    heads_first=True,
    a="erased",
    b="damped",
    g="gates",
)
rwkv6 = _recurrence(
    "rwkv6:chunk_rwkv6",
    "rwkv6.recurrent_naive:naive_recurrent_rwkv6",
    heads_first=True,
    g="gates",
    u="bonus",
)

# --- Plain references


def convolved(x: Tensor, weight: Tensor) -> Tensor:
    past = F.pad(x.float().mT, (weight.shape[1] - 1, 0))
    return F.silu(F.conv1d(past, weight.float()[:, None], groups=len(weight))).mT.to(x.dtype)


def rms_normed(x: Tensor, weight: Tensor) -> Tensor:
    wide = x.float()
    return (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + EPSILON)).to(x.dtype) * weight


def gated_and_normed(x: Tensor, gate: Tensor, weight: Tensor) -> Tensor:
    return (rms_normed(x, weight) * F.silu(gate.float())).to(x.dtype)


def layer_normed(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.layer_norm(x.float(), weight.shape, weight.float(), bias.float(), EPSILON).to(x.dtype)


def group_normed(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.group_norm(x.float(), 2, weight.float(), bias.float(), EPSILON).to(x.dtype)


def rotated(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> list[Tensor]:
    halves = [x.chunk(2, -1) for x in (q, k)]
    return [torch.cat([a, b], -1) * cos + torch.cat([-b, a], -1) * sin for a, b in halves]


def smoothed_and_capped(logits: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(30 * torch.tanh(logits.float() / 30), labels, label_smoothing=0.1)


def attended(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    k, v = (x.float().repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = q.float() @ k.mT / q.shape[-1] ** 0.5
    is_later = torch.ones_like(scores, dtype=torch.bool).triu(1)
    return (scores.masked_fill(is_later, -torch.inf).softmax(-1) @ v).to(q.dtype)


def _with_labels(**shapes: tuple[int, ...]) -> dict[str, Tensor]:
    return _normal(**shapes) | {"labels": torch.randint(1000, (33,)).to(DEVICE)}


def _with_angles() -> dict[str, Tensor]:
    angles = torch.outer(torch.arange(80.0), torch.logspace(0, -4, 32)).repeat(1, 1, 2)
    tables = {name: getattr(angles, name)().to(DEVICE, torch.bfloat16) for name in ("cos", "sin")}
    return _normal(q=(2, 4, 80, 64), k=(2, 3, 80, 64)) | tables


_ROWS, _ROW = (33, 1000), (1000,)
_rms_rows = partial(_normal, x=_ROWS, weight=_ROW)
_layer_rows = partial(_rms_rows, bias=_ROW)

# --- FLA's convolution and norms


def _fla(address: str, **options: Any) -> Function:
    return lambda **x: _found(f"fla.modules.{address}")(*x.values(), **options)


fla_convolution = Pair(
    lambda **x: _fla("causal_conv1d:causal_conv1d", activation="silu")(**x)[0],
    convolved,
    partial(_normal, x=(2, 80, 96), weight=(96, 4)),
)
fla_gated_norm = Pair(
    _fla("norm.fused_norm_gate:rms_norm_gated", bias=None, eps=EPSILON),
    gated_and_normed,
    partial(_normal, x=(33, 128), gate=(33, 128), weight=(128,)),
)
fla_rms_norm = Pair(_fla("norm.layernorm:rms_norm", bias=None, eps=EPSILON), rms_normed, _rms_rows)
fla_layer_norm = Pair(_fla("norm.layernorm:layer_norm", eps=EPSILON), layer_normed, _layer_rows)

# --- Liger


def _liger(name: str, *more: Any, **options: Any) -> Function:
    """Its kernels overwrite inputs and upstream gradients by design, so they get copies."""

    def kernel(**x: Tensor) -> Any:
        function = _found(f"liger_kernel.transformers.functional:liger_{name}")
        out = function(*(each.clone() for each in x.values()), *more, **options)
        return [each * 1 for each in out] if isinstance(out, tuple) else out * 1

    return kernel


liger_rms_norm = Pair(_liger("rms_norm", EPSILON), rms_normed, _rms_rows)
liger_layer_norm = Pair(_liger("layer_norm", EPSILON), layer_normed, _layer_rows)
liger_group_norm = Pair(
    lambda **x: _liger("group_norm", len(x["weight"]), 2, EPSILON)(**x),
    group_normed,
    partial(_normal, x=(3, 8, 100), weight=(8,), bias=(8,)),
)
liger_swiglu = Pair(
    _liger("swiglu"), lambda gate, up: F.silu(gate) * up, partial(_normal, gate=_ROWS, up=_ROWS)
)
liger_geglu = Pair(
    _liger("geglu"), lambda gate, up: F.gelu(gate, approximate="tanh") * up, liger_swiglu.example
)
liger_softmax = Pair(
    _liger("softmax"), lambda x: x.float().softmax(-1).to(x.dtype), partial(_normal, x=_ROWS)
)
liger_rope = Pair(_liger("rope"), rotated, _with_angles)
liger_smoothed_loss = Pair(
    _liger("cross_entropy", label_smoothing=0.1, softcap=30.0),
    smoothed_and_capped,
    partial(_with_labels, logits=_ROWS),
)
liger_head_loss = Pair(
    _liger("fused_linear_cross_entropy"),
    lambda x, weight, labels: F.cross_entropy((x @ weight.T).float(), labels),
    partial(_with_labels, x=(33, 64), weight=(1000, 64)),
)

# --- PyTorch's attention


def _attention(backend: SDPBackend) -> Pair:
    def kernel(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        with sdpa_kernel(backend):
            return F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)

    return Pair(
        kernel, attended, partial(_normal, q=(3, 4, 80, 64), k=(3, 2, 80, 64), v=(3, 2, 80, 64))
    )


flash_attention = _attention(SDPBackend.FLASH_ATTENTION)
cudnn_attention = _attention(SDPBackend.CUDNN_ATTENTION)
