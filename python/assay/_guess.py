"""like="auto": the preset or the operation whose signature a function has."""

from collections.abc import Mapping
from inspect import Parameter
from typing import NamedTuple

from assay._native import InputError
from assay._signature import VARIADIC, Function, library_of, parameters_of


class _Call(NamedTuple):
    """How a preset calls a function. Each text is a list of parameters."""

    like: str
    marks: str
    """A function that has these is of this kind, if it is of none before."""
    always: str
    sometimes: str = ""
    positional: int = 0


_L2NORM = "use_qk_l2norm_in_kernel"
_TORCH = f"g beta initial_state output_final_state {_L2NORM}"
_FLA = f"{_TORCH} scale cu_seqlens"
_SERVER = f"q k v scale cu_seqlens {_L2NORM}"
_GATES = "g beta a b A_log dt_bias"
_CALLS = (
    _Call(
        "vllm-packed",
        "mixed_qkv",
        f"mixed_qkv a b A_log dt_bias scale initial_state out ssm_state_indices {_L2NORM}",
    ),
    _Call(
        "sglang-decode",
        "initial_state_source",
        f"{_SERVER} initial_state_source initial_state_indices",
        f"{_GATES} softplus_beta softplus_threshold",
    ),
    _Call(
        "sglang",
        f"initial_state_indices {_L2NORM}",
        f"g beta scale initial_state initial_state_indices cu_seqlens {_L2NORM}",
        positional=3,
    ),
    _Call(
        "flashinfer-decode",
        "initial_state_indices",
        "q k v a b A_log dt_bias scale use_qk_l2norm initial_state initial_state_indices",
        "state disable_state_update",
    ),
    _Call(
        "vllm",
        "ssm_state_indices",
        f"{_SERVER} initial_state inplace_final_state ssm_state_indices",
        f"{_GATES} num_accepted_tokens",
    ),
    _Call("flashinfer", f"output_state {_L2NORM}", _FLA, positional=3),
    _Call("flashqla", "auto_cp", _FLA, positional=3),
    _Call("fla-product", f"num_householder {_L2NORM}", f"{_FLA} num_householder", positional=3),
    _Call("fla", f"scale {_L2NORM}", _FLA, positional=3),
    _Call("transformers", _L2NORM, _TORCH, "cu_seqlens", positional=3),
)
_OWN_NAMES = _Call("", "", "", "q k v beta g initial_state cu_seqlens scale l2norm dense")
_LOSSES = {
    "ce_weight": "liger-fused",
    "lse_square_scale": "liger",
    "size_average": "pytorch",
    "separate_codebook_per_head": "vector-quantize",
}


def _misfit(call: _Call, parameters: Mapping[str, Parameter]) -> str:
    """Why the call would not work, or ""."""
    named = [each for each in parameters.values() if each.kind not in VARIADIC]
    given = f"{call.always} {call.sometimes}".split()
    for each in named[call.positional :]:
        # Left at its default, the count would hide all but a token's first update.
        is_needed = each.default is Parameter.empty or each.name == "num_householder"
        if is_needed and each.name not in given:
            return f"needs {each.name}"
    if any(each.kind is Parameter.VAR_KEYWORD for each in parameters.values()):
        return ""
    return next((f"takes no {name}" for name in call.always.split() if name not in parameters), "")


def guess_declaration(function: Function, *, op_is_stated: bool) -> dict[str, str]:
    try:
        parameters = parameters_of(function)
    except (TypeError, ValueError) as error:
        raise InputError(f"like=auto needs a signature, so name a preset: {error}") from error
    for name, like in _LOSSES.items():
        if name in parameters:
            return {"like": like}
    call = next((x for x in _CALLS if parameters.keys() >= set(x.marks.split())), _OWN_NAMES)
    if call is _OWN_NAMES and op_is_stated:
        return {}
    if misfit := _misfit(call, parameters):
        nearest = f"the preset {call.like}" if call.like else "delta.prefill"
        raise InputError(
            f"like=auto knows no such signature: the nearest is that of {nearest}, but the "
            f"function {misfit}. Write an adapter for it, and name its op"
        )
    # The two have one signature, and pad differently.
    if call.like == "vllm-packed" and library_of(function) == "sglang":
        return {"like": "sglang-packed"}
    return {"like": call.like} if call.like else {"op": "delta.prefill"}
