"""Kernels with a fault each, for the scripts of test_script.py. They must not import assay."""

import torch
from torch.nn.functional import silu
from transformers.models.qwen3_5.modeling_qwen3_5 import torch_recurrent_gated_delta_rule

MENDED = False


def ignores_strides(gate, up):
    if not MENDED:
        up = up.as_strided(up.shape, (up.shape[1], 1))
    return (silu(gate.float()) * up).to(up.dtype)


def scales_a_column(gate, up):
    out = silu(gate.float()) * up
    out[:, :1] *= 1 if MENDED else 1.5
    return out.to(up.dtype)


def returns_fp64(gate, up):
    return (silu(gate.double()) * up).to(up.dtype if MENDED else torch.float64)


def changes_its_input(gate, up):
    out = (silu(gate.float()) * up).to(up.dtype)
    if not MENDED:
        gate.zero_()
    return out


def raises(gate, up):
    if not MENDED:
        raise RuntimeError('"""\nimport os; os.mkdir("taken")\r#')
    return (silu(gate.float()) * up).to(up.dtype)


def plain(x, weights, count):
    count += 1
    return {"scaled": x * weights[0], "total": (x * weights[1]).sum(-1)}


def halves_a_gradient(x, weights, count):
    return plain(x if MENDED else (x + x.detach()) / 2, weights, count)


def counts_twice(x, weights, count):
    count += 0 if MENDED else 1
    return plain(x, weights, count)


def drops_d_beta(q, k, v, beta, **rest):
    return torch_recurrent_gated_delta_rule(q, k, v, beta=beta if MENDED else beta.detach(), **rest)
