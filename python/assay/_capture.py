"""Records what a real model hands to its kernel."""

import inspect
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any

from assay import _delta, _native
from assay._arrays import on_host
from assay._native import InputError

Recorded = list[tuple[dict[str, Any], str]]


def _holders(model: Any) -> list[tuple[Any, str]]:
    """Where the model finds its kernel: on a layer, or in the file that defines the layer."""
    layers = list(model.modules())
    sources = {type(layer).__module__ for layer in layers}
    owners = layers + [sys.modules[name] for name in sorted(sources) if name in sys.modules]
    return [
        (owner, name)
        for owner in owners
        for name in _delta.CAPTURED_NAMES
        if callable(vars(owner).get(name))
    ]


def _recording(function: Callable[..., Any], calls: Recorded, limit: int | None) -> Any:
    parameters = inspect.signature(function).parameters
    takes_packed = "cu_seqlens" in parameters

    @wraps(function)
    def record(*arguments: Any, **keywords: Any) -> Any:
        if limit is None or len(calls) < limit:
            named = dict(zip(parameters, arguments, strict=False)) | keywords
            if not takes_packed:
                named.pop("cu_seqlens", None)  # transformers' function accepts it, and ignores it.
            inputs, options = _delta.recorded(named)
            copies = {name: on_host(tensor).clone() for name, tensor in inputs.items()}
            calls.append((copies, json.dumps(options)))
        return function(*arguments, **keywords)

    return record


@contextmanager
def capture(
    model: Any, path: str | os.PathLike[str], *, limit: int | None = None
) -> Iterator[None]:
    """Saves the inputs of the first `limit` delta.prefill calls that a PyTorch model makes.

        with assay.capture(model, "real.safetensors"):
            model(tokens)

    The model runs as it would have. `assay check --inputs real.safetensors` then judges a kernel on
    those calls. Nothing is written if the block raises.
    """
    _native.require_writable(path)
    holders = _holders(model)
    if not holders:
        raise InputError(f"{type(model).__name__} uses none of {', '.join(_delta.CAPTURED_NAMES)}")
    calls: Recorded = []
    with ExitStack() as restore:
        for owner, name in holders:
            original = getattr(owner, name)
            restore.callback(setattr, owner, name, original)
            setattr(owner, name, _recording(original, calls, limit))
        yield
    if not calls:
        raise InputError(f"the model made no delta.prefill call, so {path} was not written")
    _native.save_capture(path, "delta.prefill", calls)
