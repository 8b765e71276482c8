"""A backward operation, from a differentiable forward one."""

from collections.abc import Callable, Sequence
from typing import Any

Arguments = dict[str, Any]


def gradients_of(
    forward: Callable[[Arguments], Any],
    results: Sequence[str],
    gradients: Sequence[str],
    arguments: Arguments,
) -> Arguments:
    """`results` names what `forward` returns, and `gradients` what this may: "d_q" and so on."""
    import torch

    upstream = [arguments.pop(f"d_{name}", None) for name in results]
    names = [name[2:] for name in gradients if name[2:] in arguments]
    leaves = {name: arguments[name].detach().requires_grad_() for name in names}
    with torch.enable_grad():
        returned = forward(arguments | leaves)
    if isinstance(returned, dict):
        returned = [returned[name] for name in results]
    used = [
        (result, d.to(result.dtype))
        for result, d in zip(returned, upstream, strict=True)
        if d is not None and result.requires_grad
    ]
    if not used:
        return {f"d_{name}": torch.zeros_like(leaf) for name, leaf in leaves.items()}
    outputs, d_outputs = zip(*used, strict=True)
    found = torch.autograd.grad(outputs, list(leaves.values()), d_outputs, materialize_grads=True)
    return {f"d_{name}": gradient for name, gradient in zip(names, found, strict=True)}
