"""Puts a model's layers on our kernels."""

import os
from collections.abc import Sequence

from torch import nn

from assay._native import InputError
from assay._patch.layers import Layer, Patch, common_sizes, find_layers
from assay._patch.states import states_for
from assay.pace import load_head_choice

Heads = str | os.PathLike[str] | Sequence[Sequence[int]]


def _wide_heads(heads: Heads | None, layers: list[Layer]) -> Sequence[Sequence[int]]:
    if heads is None:
        return [[] for _ in layers]
    if isinstance(heads, str | os.PathLike):
        sizes = common_sizes(layers)._asdict()
        return load_head_choice(heads, name=None, layers=len(layers), **sizes)
    if len(heads) != len(layers) or not all(isinstance(each, Sequence) for each in heads):
        raise InputError(
            f"heads must be a file, or a list of heads for each of {len(layers)} recurrent layers"
        )
    return heads


def patch(model: nn.Module, state: str = "fp32", heads: Heads | None = None) -> Patch:
    """Runs this model's delta rule, convolution and gated norm on our kernels, and no other's.

    `state` is what the model's cache holds: "fp32", "bf16", or a scheme with a packed form, such as
    "int8", "pace-4" or "pace-4-8". The last needs `heads`: the file that `assay calibrate` wrote,
    or each layer's wide heads.

    It takes effect at once, and lasts until `undo()`, or the end of the `with` block.
    """
    layers = find_layers(model)
    wide_heads = _wide_heads(heads, layers)
    return Patch(
        layers,
        [states_for(layer, state, wide) for layer, wide in zip(layers, wide_heads, strict=True)],
    )
