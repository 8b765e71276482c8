"""Every operation that PyTorch can compute, in each way that PyTorch has for it.

These are correct kernels that we did not write, so a failure on one is a false alarm.
"""

import itertools
import sys
from functools import partial
from pathlib import Path

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers.models.llama.modeling_llama import LlamaRMSNorm, apply_rotary_pos_emb
from transformers.models.qwen3_5.modeling_qwen3_5 import Qwen3_5RMSNormGated

sys.path.insert(0, str(Path(__file__).parents[2] / "examples"))
import ncp_operations as plain

LOSSES = ("concept_loss", "vq_loss", "cross_entropy", "head_loss")


def is_real(x):
    return isinstance(x, torch.Tensor) and x.is_floating_point()


def in_fp32(function, op):
    """Rounds once, as a fused kernel does."""

    def kernel(**call):
        dtype = next(x.dtype for x in call.values() if is_real(x))
        result = function(**{name: x.float() if is_real(x) else x for name, x in call.items()})
        return result if op in (*LOSSES, "assign") else result.to(dtype)

    return kernel


def gradients(function):
    def kernel(**call):
        upstream = [call.pop(name) for name in sorted(call, reverse=True) if name.startswith("d_")]
        leaves = {name: x.requires_grad_() for name, x in call.items() if is_real(x)}
        found = torch.autograd.grad(
            function(**call), list(leaves.values()), upstream, materialize_grads=True
        )
        return {f"d_{name}": gradient for name, gradient in zip(leaves, found, strict=True)}

    return kernel


def attn_res(sources, query):
    keys = functional.rms_norm(sources, query.shape, eps=plain.EPSILON)
    return torch.einsum("jt,jtd->td", (keys @ query).softmax(0), sources)


def llama_rms_norm(x, weight):
    norm = LlamaRMSNorm(len(weight), plain.EPSILON)
    return torch.func.functional_call(norm, {"weight": weight}, x)


def pool_by_windows(hidden, span, cu_seqlens=None):
    documents = [hidden] if cu_seqlens is None else hidden.split(cu_seqlens.diff().tolist())
    means = [functional.avg_pool1d(x.T, span).T for x in documents if len(x) >= span]
    return torch.cat([hidden[:0], *means])


def assign_by_cdist(concepts, codebook):
    points = concepts.float().unflatten(1, (len(codebook), -1)).transpose(0, 1)
    distances = torch.cdist(points, codebook.float(), compute_mode="donot_use_mm_for_euclid_dist")
    return distances.argmin(-1).T.int()


def attention_by(backend):
    def kernel(q, k, v, window, cu_seqlens=None):
        mask = plain.visible(q, window, cu_seqlens)
        heads = [x.transpose(0, 1)[None].contiguous() for x in (q, k, v)]
        with sdpa_kernel(backend if len(q) else SDPBackend.MATH):
            return functional.scaled_dot_product_attention(*heads, mask, enable_gqa=True)[
                0
            ].transpose(0, 1)

    return kernel


def loss_with_options(logits, labels, ahead, reduction, label_smoothing, softcap, cu_seqlens=None):
    targets = torch.full_like(labels, -100)
    ends = [0, len(labels)] if cu_seqlens is None else cu_seqlens.tolist()
    for begin, end in itertools.pairwise(ends):
        targets[begin : max(end - ahead, begin)] = labels[begin + ahead : end]
    capped = softcap * torch.tanh(logits / softcap) if softcap else logits
    if (targets < 0).all() and reduction == "mean":
        reduction = "sum"  # PyTorch's mean of nothing is NaN.
    return functional.cross_entropy(
        capped, targets, reduction=reduction, label_smoothing=label_smoothing
    )


def llama_rope(x, weight, cos, sin, per_head, base, cu_seqlens=None):
    normed = functional.rms_norm(x, x.shape[2:] if per_head else x.shape[1:], eps=plain.EPSILON)
    tables = [table.repeat(1, 2) for table in (cos, sin)]
    return apply_rotary_pos_emb(normed * weight, x, *tables)[0]


def conv1d(x, weight, silu, output_final_state, bias=None, initial_state=None, cu_seqlens=None):
    width, past = len(weight), weight.shape[1] - 1
    sequences = [x] if cu_seqlens is None else x.split(cu_seqlens.diff().tolist())
    states = x.new_zeros(len(sequences), past, width) if initial_state is None else initial_state
    padded = [torch.cat(pair) for pair in zip(states, sequences, strict=True)]
    # In one call, since autograd would add the gradients of several in the weight's 16 bits.
    joined = functional.pad(torch.cat(padded).T, (0, past + 1))
    every = functional.conv1d(joined, weight[:, None], bias, groups=width).T[:-1]
    parts = every.split([len(rows) for rows in padded])
    y = torch.cat([rows[:-past] for rows in parts])
    out = functional.silu(y) if silu else y
    return (out, torch.stack([rows[-past:] for rows in padded])) if output_final_state else out


def qwen_gated_norm(x, gate, weight):
    norm = Qwen3_5RMSNormGated(len(weight), eps=plain.EPSILON)
    return torch.func.functional_call(norm, {"weight": weight}, (x, gate))


def adamw(weight, gradient, mean, square, rate, decay, step, beta1, beta2, epsilon, **way):
    own = [x.clone(memory_format=torch.contiguous_format) for x in (weight, mean, square)]
    own[0].grad = gradient.float().contiguous()
    optimizer = torch.optim.AdamW(own[:1], rate, (beta1, beta2), epsilon, decay, **way)
    optimizer.state[own[0]] = {
        "step": torch.tensor(step - 1.0),
        "exp_avg": own[1],
        "exp_avg_sq": own[2],
    }
    optimizer.step()
    return dict(zip(["weight", "mean", "square"], own, strict=True))


def muon(weight, gradient, buffer, rate, decay, momentum, nesterov, update_scale, steps=5):
    parameter = weight.clone()
    parameter.grad = gradient.float()
    # PyTorch fixes the scale at 0.2, and its buffer is ours times 1 - momentum.
    ratio = update_scale / 0.2
    optimizer = torch.optim.Muon(
        [parameter],
        lr=rate * ratio,
        weight_decay=decay / ratio,
        momentum=momentum,
        nesterov=nesterov,
        ns_steps=steps,
        adjust_lr_fn="match_rms_adamw",
    )
    state = optimizer.state[parameter]
    state["momentum_buffer"] = buffer * (1 - momentum)
    optimizer.step()
    return {"weight": parameter, "buffer": state["momentum_buffer"] / (1 - momentum)}


def ncp_ways():
    """From a name to a kernel and its declaration."""
    composed = ["shift", "inject", "mixture", "irc", "crc", "norm_rope", "layer_norm", *LOSSES]
    # These compute in the type of the inputs.
    fused = {
        **{(op, "functional"): getattr(plain, op) for op in ["rms_norm", "layer_norm", "swiglu"]},
        ("rms_norm", "llama"): llama_rms_norm,
        ("pool", "mean"): plain.pool,
        ("pool", "avg_pool1d"): in_fp32(pool_by_windows, "pool"),
        ("attention", "math"): attention_by(SDPBackend.MATH),
        ("attention", "flash"): attention_by(SDPBackend.FLASH_ATTENTION),
    }
    differentiable = fused | {(op, "fp32"): in_fp32(getattr(plain, op), op) for op in composed}
    differentiable["attn_res", "fp32"] = in_fp32(attn_res, "attn_res")
    ways = {}
    for (op, way), function in differentiable.items():
        ways[f"{op}-{way}"] = function, {"op": f"ncp.{op}"}
        ways[f"{op}_backward-{way}"] = gradients(function), {"op": f"ncp.{op}_backward"}
    options = {"reduction": ["mean", "sum", "none"], "label_smoothing": [0.0, 0.1]}
    for op, way, function, domain in [
        (
            "ncp.cross_entropy",
            "options",
            in_fp32(loss_with_options, "cross_entropy"),
            options | {"softcap": [0.0, 2.0, 30.0]},
        ),
        ("ncp.norm_rope", "llama", llama_rope, {"tables": True}),
        ("ncp.attention", "grouped", attention_by(SDPBackend.MATH), {"group": [2, 3, 4, 8]}),
        ("delta.conv", "conv1d", conv1d, {}),
        ("delta.gated_norm", "qwen", qwen_gated_norm, {}),
    ]:
        name = op.partition(".")[2]
        ways[f"{name}-{way}"] = function, {"op": op, "domain": domain}
        backward = {"op": f"{op}_backward", "domain": domain}
        ways[f"{name}_backward-{way}"] = gradients(function), backward
    # On a CPU it saves the mean and 1/σ in the type of its input, which is a fault in 16 bits.
    ways["layer_norm_backward-functional"][1]["domain"] = {"dtype": "fp32"}
    ways["assign-differences"] = plain.assign, {"op": "ncp.assign"}
    ways["assign-cdist"] = assign_by_cdist, {"op": "ncp.assign"}
    for way, flags in {
        "loop": {"foreach": False},
        "foreach": {"foreach": True},
        "fused": {"fused": True},
    }.items():
        ways[f"adamw-{way}"] = partial(adamw, **flags), {"op": "ncp.adamw"}
    # It iterates in bf16, whatever the type of the gradient.
    ways["muon"] = (
        muon,
        {"op": "ncp.muon", "precision": "narrow-state", "domain": {"dtype": "bf16"}},
    )
    return ways
