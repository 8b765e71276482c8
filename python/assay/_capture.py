"""Records what a real model hands to its kernel."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial, wraps
from inspect import Parameter
from typing import Any

from assay import _fla_options, _native
from assay._arrays import on_host
from assay._delta import BATCHED, Arguments
from assay._native import InputError
from assay._signature import VARIADIC, layers_of, library_of, parameters_of

Recorded = list[tuple[dict[str, Any], str]]

# What models call these functions.
_CHUNKED = ("torch_chunk_gated_delta_rule", "chunk_gated_delta_rule", "chunk_gated_delta_product")
_RECURRENT = ("torch_recurrent_gated_delta_rule", "fused_recurrent_gated_delta_rule")
_ALIASES = {"query": "q", "key": "k", "value": "v", "transpose_state_layout": "state_v_first"}
_UNDERSTOOD = {
    *BATCHED,
    *("scale", "use_qk_l2norm_in_kernel", "cu_seqlens", "num_householder"),
    *("initial_state", "output_final_state", "state_v_first"),
    *("use_gate_in_kernel", "A_log", "dt_bias", "use_beta_sigmoid_in_kernel", "allow_neg_eigval"),
}


def _holders(model: Any) -> list[tuple[Any, str]]:
    """Where the model finds its kernel: on a layer, or in a file that defines the layer."""
    layers = list(model.modules())
    sources = {kind.__module__ for layer in layers for kind in type(layer).__mro__}
    owners = layers + [sys.modules[name] for name in sorted(sources) if name in sys.modules]
    return [
        (owner, name)
        for owner in owners
        for name in _CHUNKED + _RECURRENT
        if callable(vars(owner).get(name))
    ]


def _by_name(function: Any, arguments: tuple[Any, ...], keywords: Arguments) -> Arguments:
    """All that the function goes by, under FLA's names, without what is None or off."""
    named = [each for each in parameters_of(function).values() if each.kind not in VARIADIC]
    # Every library's function starts with the same three.
    order = [each.name for each in named if each.kind is not Parameter.KEYWORD_ONLY] or [*"qkv"]
    if len(arguments) > len(order):
        raise InputError(f"cannot capture: argument {len(order) + 1} of the call has no name")
    given = {
        each.name: each.default
        for each in named
        if each.default is not Parameter.empty and _ALIASES.get(each.name, each.name) in _UNDERSTOOD
    }
    for layer in reversed(list(layers_of(function))):
        given |= layer.keywords if isinstance(layer, partial) else {}
    given |= dict(zip(order, arguments, strict=False)) | keywords
    if library_of(function) in ("vllm", "sglang"):  # Their copies of FLA's have no other layout.
        given["state_v_first"] = True
    return {
        _ALIASES.get(key, key): x for key, x in given.items() if x is not None and x is not False
    }


def _as_prefill(a: Arguments) -> tuple[Arguments, Arguments]:
    """The tensors and options of the delta.prefill call that has the same result."""
    import torch

    others = {name: value for name, value in a.items() if name not in _UNDERSTOOD}
    _fla_options.refuse_others(others, a.get("cu_seqlens"), "assay.capture")
    if any(name not in a or a[name].dim() != 4 for name in "qkv"):
        raise InputError("cannot capture: the call must have q, k and v, each [B, T, heads, size]")
    raw_gate, raw_beta = a.get("use_gate_in_kernel"), a.get("use_beta_sigmoid_in_kernel")
    gate, double_beta = (a.get("A_log"), a.get("dt_bias")), bool(a.get("allow_neg_eigval"))
    _fla_options.require_gates(a.get("g"), bool(raw_gate), *gate, bool(raw_beta), double_beta)

    a = {"beta": a["v"].new_ones(a["v"].shape[:3])} | a
    inputs = {name: a[name].flatten(0, 1) for name in BATCHED if name in a}
    if "g" in a:
        inputs["g"] = _fla_options.log_gate(inputs["g"], *gate) if raw_gate else inputs["g"].float()
    if raw_beta:
        inputs["beta"] = _fla_options.step_size(inputs["beta"], double_beta)

    options: Arguments = {"l2norm": True} if a.get("use_qk_l2norm_in_kernel") else {}
    if "scale" in a:
        options["scale"] = float(a["scale"])
    batch, length = a["q"].shape[:2]
    if "cu_seqlens" in a:
        # For a CUDA graph, rows that belong to no sequence may follow the last.
        used = int(a["cu_seqlens"][-1])
        inputs = {name: x[: len(x) * used // max(length, 1)] for name, x in inputs.items()}
        inputs["cu_seqlens"] = a["cu_seqlens"]
    elif batch > 1:
        inputs["cu_seqlens"] = torch.arange(batch + 1, device="cpu") * length
        options["dense"] = True
    if "initial_state" in a:
        state = a["initial_state"].float()
        inputs["initial_state"] = state.mT if a.get("state_v_first") else state
    return inputs, options


def _recording(function: Callable[..., Any], name: str, calls: Recorded, limit: int | None) -> Any:
    import torch

    @wraps(function, updated=())
    def record(*arguments: Any, **keywords: Any) -> Any:
        if limit is not None and len(calls) >= limit:
            return function(*arguments, **keywords)
        with torch.no_grad():
            inputs, options = _as_prefill(_by_name(function, arguments, keywords))
        copies = {key: on_host(tensor).clone() for key, tensor in inputs.items()}
        result = function(*arguments, **keywords)
        # FLA's layer gives a short prompt to its recurrent function. A decode step is left out.
        sequences = len(inputs["cu_seqlens"]) - 1 if "cu_seqlens" in inputs else 1
        if len(inputs["q"]) > (sequences if name in _RECURRENT else 0):
            calls.append((copies, json.dumps(options)))
        return result

    return record


def _require_replaceable(path: str | os.PathLike[str]) -> None:
    """A model does not say which files its weights came from, so no other file is safe to lose."""
    if not os.path.isfile(path) or os.path.getsize(path) == 0:
        return
    with suppress(InputError):
        if _native.read_metadata(path).get("format") == "assay-capture":
            return
    raise InputError(
        f"{path} exists and is no capture, so it may be the model's: choose another file to write"
    )


@contextmanager
def capture(
    model: Any, path: str | os.PathLike[str], *, limit: int | None = None
) -> Iterator[None]:
    """Saves the inputs of the first `limit` delta.prefill calls that a PyTorch model makes.

        with assay.capture(model, "real.safetensors"):
            model(tokens)

    The model runs as it would have. `assay check --inputs real.safetensors` then judges a kernel on
    those calls. An argument that might change the result, and cannot be recorded, raises an error.
    Nothing is written if the block raises, and no file but an earlier capture is replaced.
    """
    _native.require_writable(path)
    _require_replaceable(path)
    holders = _holders(model)
    if not holders:
        raise InputError(f"{type(model).__name__} uses none of {', '.join(_CHUNKED + _RECURRENT)}")
    calls: Recorded = []
    with ExitStack() as restore:
        for owner, name in holders:
            original = getattr(owner, name)
            restore.callback(setattr, owner, name, original)
            setattr(owner, name, _recording(original, name, calls, limit))
        yield
    if not calls:
        raise InputError(
            f"the model made no delta.prefill call, so {path} was not written. "
            "It must run inside the block, and not under assay.patch"
        )
    _require_replaceable(path)  # The block may have saved the model there.
    _native.save_capture(path, "delta.prefill", calls)
