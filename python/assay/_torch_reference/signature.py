"""What a function gives back: its outputs, the inputs that it changes, and gradients."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from assay._call import WrongResultError
from assay._torch_reference.example import Caller, Example, Tensors, carried, leaves_of, unused_name
from assay._torch_reference.modes import by_default


def _tensors_of(returned: Any) -> Iterator[tuple[str, Tensor]]:
    for path, leaf in leaves_of(returned):
        if isinstance(leaf, bool | int | float):
            with by_default(torch.float32):
                leaf = torch.tensor(leaf, device="cpu")
        if not isinstance(leaf, Tensor):
            raise WrongResultError(f"it returned a {type(leaf).__name__}, which is no tensor")
        yield path, carried(leaf)


def same_values(a: Tensor, b: Tensor) -> bool:
    if a.shape != b.shape:
        return False
    return torch.equal(a, b) or bool(((a == b) | (a != a) & (b != b)).all())


@dataclass
class Signature:
    outputs: dict[str, str] = field(default_factory=dict)
    """From the way to each in the returned value, to its name."""
    in_outs: list[str] = field(default_factory=list)
    upstream: dict[str, str] = field(default_factory=dict)
    """From an output's name to that of the gradient that it gets."""
    gradients: dict[str, str] = field(default_factory=dict)
    """From an input's name to that of its gradient."""
    types: dict[str, torch.dtype] = field(default_factory=dict)
    """Of all of these."""
    ranks: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, reference: Caller, example: Example, with_gradients: bool) -> "Signature":
        """Calls the reference on the example."""
        found, before = cls(), example.tensors
        tensors = {name: example.placed(name, x.clone()) for name, x in before.items()}
        wanted = example.differentiated if with_gradients else []
        leaves = {name: tensors[name].requires_grad_() for name in wanted}
        versions = {name: x._version for name, x in tensors.items()}

        def named(wanted: str, like: Tensor) -> str:
            found.types[name := unused_name(wanted, [*before, *found.types])] = like.dtype
            found.ranks[name] = like.dim()
            return name

        with torch.enable_grad():
            returned = dict(_tensors_of(reference(tensors)))
        for path, output in returned.items():
            short = path[1:] if path[1:2].isalpha() else f"out{path}"
            found.outputs[path] = named(short if len(returned) > 1 else "out", output)
        for name, tensor in tensors.items():
            if tensor._version != versions[name] or not same_values(tensor, before[name]):
                found.in_outs.append(name)
                found.types[name] = tensor.dtype
        ends = {found.outputs[path]: x for path, x in returned.items() if x.requires_grad}
        if ends and leaves:
            ones = [torch.ones_like(x) for x in ends.values()]
            reached = torch.autograd.grad(
                [*ends.values()], [*leaves.values()], ones, allow_unused=True
            )
            used = [name for name, x in zip(leaves, reached, strict=True) if x is not None]
            found.gradients = {name: named(f"d_{name}", leaves[name]) for name in used}
            found.upstream = {name: named(f"d_{name}", x) for name, x in ends.items() if used}
        return found

    def forward(self, function: Caller, tensors: Tensors) -> dict[str, Tensor]:
        """The outputs, and then the inputs that are changed in place."""
        for name in self.gradients:
            tensors[name].requires_grad_()
        with torch.enable_grad():
            returned = function(tensors)
        return self.named(returned, tensors) | {name: tensors[name] for name in self.in_outs}

    def named(self, value: Any, tensors: Tensors) -> dict[str, Tensor]:
        """The outputs in what a function has returned."""
        returned = dict(_tensors_of(value))
        for name in self.in_outs:  # A kernel may return these too.
            if len(returned) > len(self.outputs):
                returned = {path: x for path, x in returned.items() if x is not tensors[name]}
        if len(returned) != len(self.outputs):
            raise WrongResultError(
                f"it returned {len(returned)} tensors, and the reference {len(self.outputs)}"
            )
        paths = self.outputs if returned.keys() == self.outputs.keys() else returned
        return dict(zip(self.outputs.values(), map(returned.__getitem__, paths), strict=True))

    def backward(self, outputs: Tensors, tensors: Tensors, upstream: Tensors) -> dict[str, Tensor]:
        """`upstream` is by the outputs' names."""
        if not self.gradients:
            return {}
        ends = [name for name in self.upstream if outputs[name].requires_grad]
        if not ends:
            raise WrongResultError(
                "none of its outputs has a gradient, and the reference's have. If it has no "
                "backward pass, give an example that requires no gradient"
            )
        found = torch.autograd.grad(
            [outputs[name] for name in ends],
            [tensors[name] for name in self.gradients],
            [upstream[name].to(outputs[name]) for name in ends],
            materialize_grads=True,
        )
        return dict(zip(self.gradients.values(), found, strict=True))
