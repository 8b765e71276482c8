"""How libraries spell delta.decode. An adapter returns `o`, and has updated the pool in place."""

from itertools import pairwise
from typing import Any

from assay import _delta
from assay._delta import Arguments, Function
from assay._signature import parameters_of


def _offsets(a: Arguments) -> Any:
    import torch

    if "cu_seqlens" in a:
        return a["cu_seqlens"]
    return torch.arange(len(a["slots"]) + 1, device=a["slots"].device, dtype=a["slots"].dtype)


def _has_gaps(x: Any) -> bool:
    """Whether it has the layout `padded`. A copy would lose the offsets of the layout `far`."""
    return bool(x.stride(-2) > x.shape[-1] and x.stride(0) * (len(x) - 1) < 2**31)


def _gates(a: Arguments) -> Arguments:
    """Where both are views, they become the halves of one projection, as a model's are."""
    import torch

    names = ("b", "a") if "a" in a else ("beta", "g")
    gates = [a[name] for name in names]
    if all(map(_has_gaps, gates)) and gates[0].dtype == gates[1].dtype:
        gates = list(torch.cat(gates, dim=1).chunk(2, dim=1))
    parameters = {name: a[name] for name in ("A_log", "dt_bias") if name in a}
    return dict(zip(names, gates, strict=True)) | parameters


def _with_dense_slots(adapter: Function) -> Function:
    """The servers take any stride between slots, and none within one."""

    def call(function: Function, a: Arguments) -> Any:
        if a["pool"][0].is_contiguous():
            return adapter(function, a)
        pool = a["pool"].contiguous()
        return adapter(function, a | {"pool": pool}), pool

    return call


def _slot_table(a: Arguments) -> tuple[Any, Any]:
    """vLLM's slot for each token of each sequence, and the column to start from, counted from 1."""
    import torch

    offsets, slots = _offsets(a).tolist(), a["slots"].tolist()
    width = max(end - begin for begin, end in pairwise(offsets))
    table, accepted = [], []
    for slot, (begin, end) in zip(slots, pairwise(offsets), strict=True):
        row = [0] * (end - begin - 1) + [slot]
        if "token_slots" in a:
            row = a["token_slots"][begin:end].tolist()
        # A spare column, for a sequence that starts from none of the slots that it writes.
        row += [0] * (width - len(row)) + [slot]
        table.append(row)
        accepted.append(row.index(slot) + 1)
    like = {"dtype": a["slots"].dtype, "device": a["slots"].device}
    return torch.tensor(table, **like), torch.tensor(accepted, **like)


def _tokens_in_one_row(a: Arguments) -> Arguments:
    tensors = {name: a[name] for name in ("q", "k", "v")} | _gates(a)
    return {name: x[None] if x.dim() > 1 else x for name, x in tensors.items()}


def vllm(function: Function, a: Arguments) -> Any:
    keywords = _tokens_in_one_row(a)
    if "token_slots" in a or len(a["q"]) > len(a["slots"]):
        keywords["ssm_state_indices"], keywords["num_accepted_tokens"] = _slot_table(a)
    else:
        keywords["ssm_state_indices"] = a["slots"]
    o, _ = function(
        **keywords,
        scale=a.get("scale"),
        initial_state=a["pool"],
        inplace_final_state=True,
        cu_seqlens=_offsets(a),
        use_qk_l2norm_in_kernel=a.get("l2norm", False),
    )
    return o[0]


def vllm_packed(function: Function, a: Arguments) -> Any:
    import torch

    out = a["v"].new_empty(len(a["v"]), 1, *a["v"].shape[1:])
    parts = [a[name].flatten(1) for name in ("q", "k", "v")]
    width = sum(part.shape[1] for part in parts)
    if _has_gaps(a["q"]):  # In a model, the output gate's projection follows in the same row.
        parts.append(torch.full_like(parts[2], torch.nan))
    function(
        mixed_qkv=torch.cat(parts, dim=1)[:, :width],
        **_gates(a),
        scale=a.get("scale", a["q"].shape[-1] ** -0.5),
        initial_state=a["pool"],
        out=out,
        ssm_state_indices=a["slots"],
        use_qk_l2norm_in_kernel=a.get("l2norm", False),
    )
    return out[:, 0]


def sglang(function: Function, a: Arguments) -> Any:
    import torch

    # It takes any stride between tokens, and none within one.
    a = a | {
        name: torch.cat([x, torch.full_like(x, torch.nan)], dim=1)[:, : x.shape[1]]
        for name in ("q", "k", "v")
        if not (x := a[name])[0].is_contiguous()
    }
    softplus = {"softplus_beta": 1.0, "softplus_threshold": 20.0} if "a" in a else {}
    o = function(
        **_tokens_in_one_row(a),
        **softplus,
        scale=a.get("scale"),
        initial_state_source=a["pool"],
        initial_state_indices=a["slots"],
        cu_seqlens=_offsets(a),
        use_qk_l2norm_in_kernel=a.get("l2norm", False),
    )
    return o[0]


def flashinfer(function: Function, a: Arguments) -> Any:
    import torch

    tensors = {name: a[name].contiguous() for name in ("q", "k", "v")} | _gates(a)
    by_sequence = (len(a["slots"]), -1)
    keywords = {
        key: x.unflatten(0, by_sequence) if x.dim() > 1 else x for key, x in tensors.items()
    }
    parameters = parameters_of(function)
    if "state" in parameters:
        keywords["state"] = None
    # Each function that takes several tokens with an fp32 pool has this parameter.
    if "disable_state_update" in parameters:
        keywords["disable_state_update"] = False
    elif keywords["q"].shape[1] > 1 and a["pool"].dtype == torch.float32:
        raise NotImplementedError("with an fp32 pool it takes one token a sequence")
    o, _ = function(
        **keywords,
        scale=a.get("scale"),
        use_qk_l2norm=a.get("l2norm", False),
        initial_state=a["pool"],
        initial_state_indices=a["slots"],
    )
    return o.flatten(0, 1)


def fla(function: Function, a: Arguments) -> Any:
    """It has no slots and writes new states, so with a pool this returns the pool too."""
    if "pool" not in a:
        return _delta.fla(function, a)
    pool, slots = a["pool"], a["slots"]
    # A property may run some of a batch's sequences, with the whole batch's pool.
    is_whole = len(pool) == len(slots)
    arguments = a | {"initial_state": pool if is_whole else pool[slots.long()]}
    if "cu_seqlens" not in a:
        # Of a dense batch's offsets, only the number is read.
        arguments |= {"cu_seqlens": range(len(slots) + 1), "dense": True}
    o, states = _delta.fla(function, arguments)
    return o, states if is_whole else pool.index_copy(0, slots.long(), states)


def domain_of(like: str, function: Function) -> dict[str, Any]:
    """What the signature adds to the preset's domain."""
    if like in ("vllm", "sglang-decode"):
        return {"raw_gates": "A_log" in parameters_of(function)}
    if like == "flashinfer-decode" and "state" not in parameters_of(
        function
    ):  # gated_delta_rule_mtp
        return {"pool_type": "fp32", "lengths": {"min": 2}}
    return {}


ADAPTERS = {
    "vllm": _with_dense_slots(vllm),
    "vllm-packed": _with_dense_slots(vllm_packed),
    "sglang-decode": _with_dense_slots(sglang),
    "sglang-packed": _with_dense_slots(vllm_packed),
    "flashinfer-decode": _with_dense_slots(flashinfer),
    "fla": fla,
}
