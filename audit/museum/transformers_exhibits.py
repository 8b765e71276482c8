"""Mamba-2's mixer in transformers, on the path in plain PyTorch that runs without its kernels."""

from functools import cache, partial
from typing import Any

import torch
import torch.nn.functional as F
from exhibit import DEVICE, Exhibit, randn
from torch import Tensor

_WIDTH, _HEADS, _HEAD, _STATE, _TAPS = 16, 4, 8, 6, 4
_INNER = _HEADS * _HEAD


def mamba2(x: Tensor, weights: dict[str, Tensor], groups: int, mask: Tensor | None) -> Tensor:
    kept = 1 if mask is None else mask[..., None]
    mixed = _INNER + 2 * groups * _STATE
    gate, u, steps = F.linear(x * kept, weights["in_proj.weight"]).split(
        [_INNER, mixed, _HEADS], -1
    )
    u = F.pad(u.mT, (_TAPS - 1, 0))
    u = F.conv1d(
        u, weights["conv1d.weight"].view(mixed, 1, _TAPS), weights["conv1d.bias"], groups=mixed
    )
    u, b, c = (F.silu(u).mT * kept).split([_INNER, groups * _STATE, groups * _STATE], -1)
    b, c = (y.unflatten(-1, (groups, -1)).repeat_interleave(_HEADS // groups, 2) for y in (b, c))
    u, steps = u.unflatten(-1, (_HEADS, _HEAD)), F.softplus(steps + weights["dt_bias"])
    decays = (-steps * weights["A_log"].exp()).exp()
    state, outputs = torch.zeros(()), []
    for t in range(x.shape[1]):
        written = (u[:, t] * steps[:, t, :, None])[..., None] * b[:, t, :, None]
        state = state * decays[:, t, :, None, None] + written
        outputs.append((state * c[:, t, :, None]).sum(-1))
    y = (torch.stack(outputs, 1) + weights["D"][:, None] * u).flatten(2) * F.silu(gate)
    y = F.rms_norm(y, [_INNER], weights["norm.weight"], 1e-5)
    return F.linear(y, weights["out_proj.weight"].view(_WIDTH, _INNER))


@cache
def _mixer(groups: int) -> Any:
    from transformers.models.mamba2.modeling_mamba2 import Mamba2Config, Mamba2Mixer

    sizes = {"num_heads": _HEADS, "head_dim": _HEAD, "state_size": _STATE, "n_groups": groups}
    # Up to 4.47 this least step, which is meant for initialising, is applied to every token too.
    config = Mamba2Config(hidden_size=_WIDTH, chunk_size=16, time_step_min=1e-30, **sizes)
    return Mamba2Mixer(config, layer_idx=0).to(DEVICE).eval()


def mixer(x: Tensor, weights: dict[str, Tensor], groups: int, mask: Tensor | None) -> Any:
    return torch.func.functional_call(_mixer(groups), weights, (x,), {"attention_mask": mask})


def _example(groups: int, is_padded: bool) -> tuple[Any, ...]:
    mixed = _INNER + 2 * groups * _STATE
    shapes = {
        "in_proj.weight": (_INNER + mixed + _HEADS, _WIDTH),
        "conv1d.weight": (mixed, 1, _TAPS),
        "conv1d.bias": (mixed,),
        "dt_bias": (_HEADS,),
        "A_log": (_HEADS,),
        "D": (_HEADS,),
        "norm.weight": (_INNER,),
        "out_proj.weight": (_WIDTH, _INNER),
    }
    weights = {name: randn(*shape).detach() / 4 for name, shape in shapes.items()}
    mask = (torch.arange(12) >= torch.tensor([[3], [0]])).to(DEVICE, torch.int64)
    return randn(2, 12, _WIDTH).detach(), weights, groups, mask if is_padded else None


def _exhibit(name: str, releases: str, fault: str, groups: int, is_padded: bool) -> Exhibit:
    faulty, fixed = releases.split()
    example = partial(_example, groups, is_padded)
    return Exhibit(name, "transformers", faulty, fixed, fault, mixer, mamba2, example)


EXHIBITS = [
    _exhibit(
        "mamba2-chunks",
        "4.47.1 4.48.0",
        "Mamba-2 sums the states of its chunks along the wrong axis",
        groups=1,
        is_padded=False,
    ),
    _exhibit(
        "mamba2-groups",
        "4.48.0 5.14.1",
        "Mamba-2 gives its heads their groups in turn, and not in blocks",
        groups=2,
        is_padded=False,
    ),
    _exhibit(
        "mamba2-padding",
        "5.14.1 5.15.0",
        "Mamba-2 ignores the padding mask of a batch of one",
        groups=1,
        is_padded=True,
    ),
]
