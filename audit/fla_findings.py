"""Confirms what docs/audit.md reports of FLA, with nothing from assay. It needs a GPU."""

import math
from collections.abc import Callable

import torch
from fla.modules.causal_conv1d import causal_conv1d
from fla.ops.comba import chunk_comba
from fla.ops.delta_rule import chunk_delta_rule
from fla.ops.gdn2 import chunk_gdn2
from fla.ops.generalized_delta_rule.dplr import chunk_dplr_delta_rule
from fla.ops.gla import chunk_gla
from fla.ops.kda import chunk_kda
from fla.ops.rwkv6 import chunk_rwkv6
from fla.ops.simple_gla import chunk_simple_gla
from fla_untuned import chunk_gated_delta_product, chunk_gated_delta_rule
from torch import Tensor

torch.set_default_device("cuda")


def outcome(call: Callable[[Tensor, Tensor], object], sequences: int) -> str:
    x, half = torch.full((sequences, 1, 1, 16), 0.25).bfloat16(), torch.full((sequences, 1, 1), 0.5)
    try:
        call(x, half)
    except RuntimeError as error:
        return str(error)
    return "runs"


# Each takes rows of 16 channels, and one number for each head.
CALLS: dict[str, Callable[[Tensor, Tensor], object]] = {
    "gated delta rule": lambda x, half: chunk_gated_delta_rule(x, x, x, -half, half),
    "DeltaProduct": lambda x, half: chunk_gated_delta_product(x, x, x, -half, half, 1),
    "delta rule": lambda x, half: chunk_delta_rule(x, x, x, half.bfloat16()),
    "KDA": lambda x, half: chunk_kda(x, x, x, -x.float(), half),
    "GLA": lambda x, _: chunk_gla(x, x, x, -x.float()),
    "simple GLA": lambda x, half: chunk_simple_gla(x, x, x, -half),
    "Comba": lambda x, half: chunk_comba(x, x, x, x, -half, half),
    "GDN-2": lambda x, _: chunk_gdn2(x, x, x, -x.float(), x, x),
    "DPLR": lambda x, _: chunk_dplr_delta_rule(x, x, x, -x, x, -x.float()),
    "convolution": lambda x, _: causal_conv1d(x[:, 0], torch.ones(16, 4).bfloat16()),
}
for name, call in CALLS.items():
    below, above = outcome(call, 65_535), outcome(call, 65_536)
    print(f"{name}, 65,535 sequences of one head: {below}; 65,536: {above}")
    assert below == "runs"
    assert "invalid argument" in above, "its grid now takes more"

# With no key, the state only decays. tf32 keeps ten bits of this gate, and so makes it −1/64.
gates = torch.full((1, 64, 1, 64), -(1 + 2**-10 - 2**-20) / 64)
zeros, exact = torch.zeros_like(gates).bfloat16(), math.exp(gates[0, :, 0, 0].double().sum())
states = {"initial_state": torch.ones(1, 1, 64, 64), "output_final_state": True}
for name, (_, state) in {
    "RWKV-6": chunk_rwkv6(zeros, zeros, zeros, gates, zeros[0, 0], **states),
    "DPLR": chunk_dplr_delta_rule(zeros, zeros, zeros, zeros, zeros, gates, **states),
}.items():
    found = float(state[0, 0, 0, 0])
    print(f"{name} decays 1 to {found:.6f}, not {exact:.6f}, and 1/e is {1 / math.e:.6f}")
    assert abs(found - 1 / math.e) < 1e-6, "it no longer cuts the gates to tf32"
