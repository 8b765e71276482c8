"""How libraries spell delta.prefill.

Each adapter takes a library's function and then the operation's own tensors and options. The
libraries want a batch axis: its length is 1 for packed sequences, and N for a dense batch.
"""

from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]
Arguments = dict[str, Any]

_BATCHED: tuple[str, ...] = ("q", "k", "v", "beta", "g")


def _batched(arguments: Arguments) -> Arguments:
    dense = arguments.get("dense", False)
    batch = len(arguments["cu_seqlens"]) - 1 if dense else 1
    result = dict(arguments)
    for name in _BATCHED:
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
    return _call_fla(function, arguments)


def fla_product(function: Function, arguments: Arguments) -> tuple[Any, Any]:
    updates = len(arguments["k"]) // max(len(arguments["q"]), 1)
    return _call_fla(function, arguments, num_householder=updates)


def flashinfer(function: Function, a: Arguments) -> Any:
    """It has no batch axis, and always takes cu_seqlens."""
    import torch

    offsets = torch.as_tensor(a.get("cu_seqlens", [0, len(a["q"])]), device=a["q"].device).long()
    keywords = _shared_keywords(a) | {"scale": a.get("scale"), "cu_seqlens": offsets}
    return function(a["q"], a["k"], a["v"], **keywords)


def transformers(function: Function, arguments: Arguments) -> tuple[Any, Any]:
    a = _batched(arguments)
    q, k, v = a["q"], a["k"], a["v"]
    if (group := v.shape[2] // k.shape[2]) > 1:
        q, k = q.repeat_interleave(group, dim=2), k.repeat_interleave(group, dim=2)
    return _unbatched(function(q, k, v, **_shared_keywords(a)))


def recorded(call: Arguments) -> tuple[Arguments, Arguments]:
    """The way back: from the named arguments of such a function to tensors and options."""
    import torch

    aliases = {"query": "q", "key": "k", "value": "v"}
    a = {aliases.get(name, name): value for name, value in call.items() if value is not None}
    if a.get("use_gate_in_kernel") or a.get("use_beta_sigmoid_in_kernel"):
        raise NotImplementedError("cannot capture a call whose gates are computed in the kernel")
    batch, length = a["q"].shape[:2]
    inputs = {name: a[name].flatten(0, 1) for name in _BATCHED if name in a}
    if "initial_state" in a:
        inputs["initial_state"] = a["initial_state"]
    for name in inputs.keys() & {"g", "initial_state"}:
        inputs[name] = inputs[name].float()

    options: Arguments = {}
    if "cu_seqlens" in a:
        inputs["cu_seqlens"] = a["cu_seqlens"]
    elif batch > 1:
        inputs["cu_seqlens"] = torch.arange(batch + 1) * length
        options["dense"] = True
    if a.get("use_qk_l2norm_in_kernel"):
        options["l2norm"] = True
    if "scale" in a:
        options["scale"] = float(a["scale"])
    return inputs, options


ADAPTERS = {
    "fla": fla,
    "fla-product": fla_product,
    "flashqla": fla,
    "flashinfer": flashinfer,
    "transformers": transformers,
}
FLAGS = {"l2norm", "dense", "double_beta"}
# What models call these functions.
CAPTURED_NAMES = (
    "torch_chunk_gated_delta_rule",
    "chunk_gated_delta_rule",
    "chunk_gated_delta_product",
)
