"""How libraries spell delta.decode. An adapter returns `o`, and has updated the pool in place."""

import inspect
from itertools import pairwise
from typing import Any

from assay import _delta
from assay._delta import Arguments, Function


def _parameters(function: Function) -> Any:
    return inspect.signature(function).parameters


def _offsets(a: Arguments) -> Any:
    import torch

    if "cu_seqlens" in a:
        return a["cu_seqlens"]
    return torch.arange(len(a["slots"]) + 1, device=a["slots"].device, dtype=a["slots"].dtype)


def _by_sequence(a: Arguments, name: str) -> Any:
    """With a batch axis, for sequences of one length."""
    return a[name].unflatten(0, (len(a["slots"]), -1)).contiguous()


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


def vllm(function: Function, a: Arguments) -> Any:
    names = ("a", "b") if "a" in a else ("g", "beta")
    keywords = {name: a[name][None] for name in ("q", "k", "v", *names)}
    if "a" in a:
        keywords |= {"A_log": a["A_log"], "dt_bias": a["dt_bias"]}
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
    function(
        mixed_qkv=torch.cat([a[name].flatten(1) for name in ("q", "k", "v")], dim=1),
        a=a["a"].contiguous(),
        b=a["b"].contiguous(),
        A_log=a["A_log"],
        dt_bias=a["dt_bias"],
        scale=a.get("scale", a["q"].shape[-1] ** -0.5),
        initial_state=a["pool"],
        out=out,
        ssm_state_indices=a["slots"],
        use_qk_l2norm_in_kernel=a.get("l2norm", False),
    )
    return out[:, 0]


def flashinfer(function: Function, a: Arguments) -> Any:
    import torch

    keywords = {name: _by_sequence(a, name) for name in ("q", "k", "v", "a", "b")}
    parameters = _parameters(function)
    if "state" in parameters:
        keywords["state"] = None
    # Each function that takes several tokens with an fp32 pool has this parameter.
    if "disable_state_update" in parameters:
        keywords["disable_state_update"] = False
    elif keywords["q"].shape[1] > 1 and a["pool"].dtype == torch.float32:
        raise NotImplementedError("with an fp32 pool it takes one token a sequence")
    o, _ = function(
        **keywords,
        A_log=a["A_log"],
        dt_bias=a["dt_bias"],
        scale=a.get("scale"),
        use_qk_l2norm=a.get("l2norm", False),
        initial_state=a["pool"],
        initial_state_indices=a["slots"],
    )
    return o.flatten(0, 1)


def fla(function: Function, a: Arguments) -> Any:
    """It has no slots and writes new states, so this returns the pool too."""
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
    if like == "vllm":
        return {"raw_gates": "A_log" in _parameters(function)}
    if like == "flashinfer-decode" and "state" not in _parameters(function):  # gated_delta_rule_mtp
        return {"pool_type": "fp32"}
    return {}


ADAPTERS = {"vllm": vllm, "vllm-packed": vllm_packed, "flashinfer-decode": flashinfer, "fla": fla}
