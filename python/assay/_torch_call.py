"""Calls a PyTorch function on the engine's buffers."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import torch


class WrongResultError(Exception):
    """The function returned something other than the operation's outputs."""


def _poison_allocator(outputs: Mapping[str, Any]) -> None:
    """Leaves NaN in the blocks that the function's own outputs are most likely to get.

    Otherwise an element that it never writes could still hold the right value from a rerun.
    """
    blocks = [
        torch.empty(output.numel() * output.element_size(), dtype=torch.uint8, device=output.device)
        for output in outputs.values()
        for _ in range(3)
    ]
    for block in blocks:
        block.fill_(0xFF)


def _by_name(returned: Any, names: Sequence[str], in_outs: Sequence[str]) -> Mapping[str, Any]:
    if isinstance(returned, Mapping):
        return returned
    if isinstance(returned, torch.Tensor) and len(names) == 1:
        return {names[0]: returned}
    for all_names in (names, [*names, *in_outs]):
        if isinstance(returned, tuple | list) and len(returned) == len(all_names):
            return dict(zip(all_names, returned, strict=True))
    raise WrongResultError(f"it returned {type(returned).__name__}, not ({', '.join(names)})")


def _describe(value: Any) -> str:
    if not isinstance(value, torch.Tensor):
        return type(value).__name__
    return f"{str(value.dtype).removeprefix('torch.')} {list(value.shape)}"


def on_stream(stream: int) -> Any:
    """A context in which PyTorch works on this CUDA stream. 0 is the CPU."""
    return torch.cuda.stream(torch.cuda.ExternalStream(stream)) if stream else nullcontext()


def call(
    function: Callable[[dict[str, Any]], Any],
    views: Mapping[str, Any],
    options: Mapping[str, Any],
    output_names: Sequence[str],
    in_outs: Sequence[str],
    timing: bool,
) -> None:
    """The function updates an in-out tensor in place, or returns it after the outputs."""
    inputs = {name: torch.from_dlpack(view) for name, view in views.items()}
    outputs = {name: inputs.pop(name) for name in output_names if name in inputs}
    with torch.no_grad():
        if timing:
            function(inputs | dict(options))
            return
        _poison_allocator(outputs)
        results = _by_name(function(inputs | dict(options)), output_names, in_outs)
        outputs |= {name: inputs[name] for name in in_outs if name in results}
        for name, output in outputs.items():
            result = results.get(name)
            # A narrower type than the operation's is judged by its values, like any rounding.
            if not isinstance(result, torch.Tensor) or result.shape != output.shape:
                raise WrongResultError(f"{name} is {_describe(result)}, not {_describe(output)}")
            output.copy_(result)
