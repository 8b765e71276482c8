"""How libraries spell delta.prefill.

Each adapter takes a library's function and then the operation's own tensors and options. The
libraries want a batch axis: its length is 1 for packed sequences, and N for a dense batch.
"""

from functools import cache
from importlib.metadata import version
from typing import Any

from assay._signature import Function as Function
from assay._signature import library_of

Arguments = dict[str, Any]

BATCHED = ("q", "k", "v", "beta", "g")


def _batched(arguments: Arguments) -> Arguments:
    dense = arguments.get("dense", False)
    batch = len(arguments["cu_seqlens"]) - 1 if dense else 1
    result = dict(arguments)
    for name in BATCHED:
        if name in arguments:
            result[name] = arguments[name].unflatten(0, (batch, len(arguments[name]) // batch))
    if dense:
        del result["cu_seqlens"]
    return result


def _unbatched(outputs: Any) -> tuple[Any, Any]:
    o, final_state = outputs
    return o.flatten(0, 1), final_state


def _shared_keywords(a: Arguments) -> Arguments:
    return {
        "g": a.get("g"),
        "beta": a["beta"],
        "initial_state": a.get("initial_state"),
        "output_final_state": True,
        "use_qk_l2norm_in_kernel": a.get("l2norm", False),
    }


def _call_fla(function: Function, arguments: Arguments, **extra: Any) -> tuple[Any, Any]:
    a = _batched(arguments)
    keywords = _shared_keywords(a) | extra
    keywords["scale"] = a.get("scale")
    keywords["cu_seqlens"] = a["cu_seqlens"].long() if "cu_seqlens" in a else None
    return _unbatched(function(a["q"], a["k"], a["v"], **keywords))


def fla(function: Function, arguments: Arguments) -> tuple[Any, Any]:
    if "A_log" not in arguments:
        return _call_fla(function, arguments)
    raw = {name: arguments[name] for name in ("A_log", "dt_bias")}
    return _call_fla(function, arguments, use_gate_in_kernel=True, **raw)


def fla_product(function: Function, arguments: Arguments) -> tuple[Any, Any]:
    updates = len(arguments["k"]) // max(len(arguments["q"]), 1)
    return _call_fla(function, arguments, num_householder=updates)


def flashinfer(function: Function, a: Arguments) -> Any:
    """It has no batch axis, and always takes cu_seqlens."""
    import torch

    offsets = torch.as_tensor(a.get("cu_seqlens", [0, len(a["q"])]), device=a["q"].device).long()
    keywords = _shared_keywords(a) | {"scale": a.get("scale"), "cu_seqlens": offsets}
    return function(a["q"], a["k"], a["v"], **keywords)


def sglang(function: Function, arguments: Arguments) -> tuple[Any, Any]:
    """It updates the states in place, in a pool."""
    import torch

    a = _batched(arguments)
    q, k, v = a["q"], a["k"], a["v"]
    count = len(a["cu_seqlens"]) - 1 if "cu_seqlens" in a else len(q)
    pool = v.new_zeros(count, *v.shape[2:], k.shape[3], dtype=torch.float32)
    if "initial_state" in a:
        pool.copy_(a["initial_state"])
    o, *_ = function(
        q,
        k,
        v,
        g=a["g"],
        beta=a["beta"],
        scale=a.get("scale"),
        initial_state=pool,
        initial_state_indices=torch.arange(count, dtype=torch.int32, device=q.device),
        cu_seqlens=a["cu_seqlens"].long() if "cu_seqlens" in a else None,
        use_qk_l2norm_in_kernel=a.get("l2norm", False),
    )
    return o.flatten(0, 1), pool


@cache
def _transformers_groups_heads() -> bool:
    """Older models repeat the key heads before the call, and their functions count on it."""
    from packaging.version import Version

    return Version(version("transformers")) >= Version("5.27.1")


def transformers(function: Function, arguments: Arguments) -> tuple[Any, Any]:
    a = _batched(arguments)
    q, k, v = a["q"], a["k"], a["v"]
    group = v.shape[2] // k.shape[2]
    if group > 1 and not (library_of(function) == "transformers" and _transformers_groups_heads()):
        q, k = q.repeat_interleave(group, dim=2), k.repeat_interleave(group, dim=2)
    packing = {"cu_seqlens": a["cu_seqlens"]} if "cu_seqlens" in a else {}
    return _unbatched(function(q, k, v, **_shared_keywords(a), **packing))


ADAPTERS = {
    "fla-product": fla_product,
    "flashqla": fla,
    "flashinfer": flashinfer,
    "sglang": sglang,
    "transformers": transformers,
}
FLAGS = {"l2norm", "dense", "double_beta", "spare_rows"}
