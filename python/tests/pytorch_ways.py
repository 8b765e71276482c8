"""Every operation that PyTorch can compute, in each way that PyTorch has for it.

These are correct kernels that we did not write, so a failure on one is a false alarm.
"""

import sys
from functools import partial
from pathlib import Path

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers.models.llama.modeling_llama import LlamaRMSNorm

sys.path.insert(0, str(Path(__file__).parents[2] / "docs/examples"))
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
        upstream = call.pop(next(name for name in call if name.startswith("d_")))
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
            return functional.scaled_dot_product_attention(*heads, mask)[0].transpose(0, 1)

    return kernel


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
