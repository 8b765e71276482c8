"""Confirms what docs/audit.md reports of FLA, with nothing from assay. It needs a GPU."""

from collections.abc import Callable
from functools import partial

import torch
from fla.modules.causal_conv1d import causal_conv1d
from fla_untuned import chunk_gated_delta_product, chunk_gated_delta_rule

torch.set_default_device("cuda")


def outcome(function: Callable[..., object], sequences: int) -> str:
    x, half = torch.full((sequences, 1, 1, 16), 0.25).bfloat16(), torch.full((sequences, 1, 1), 0.5)
    try:
        function(x, x, x, -half, half)
    except RuntimeError as error:
        return str(error)
    return "runs"


def convolution(x: torch.Tensor, *_: torch.Tensor) -> object:
    return causal_conv1d(x[:, 0], torch.ones(16, 4).bfloat16())


product = partial(chunk_gated_delta_product, num_householder=1)
for function in (chunk_gated_delta_rule, product, convolution):
    below, above = outcome(function, 65_535), outcome(function, 65_536)
    print(f"65,535 sequences of one head: {below}; 65,536: {above}")
    assert below == "runs"
    assert "invalid argument" in above, "its grid now takes more"
