"""Completes the values that the engine has drawn for a case."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from assay._native import InputError
from assay._torch_reference.description import EXAMPLE, OTHER_SIGNS
from assay._torch_reference.example import Example, Tensors
from assay._torch_reference.integers import NoValuesError
from assay._torch_reference.problem import blaming
from assay._torch_reference.survey import Survey, extents_of

Family = Callable[[dict[str, Tensor]], Mapping[str, Tensor]]


def _repeated(example: Tensor, shape: torch.Size) -> Tensor:
    """A smaller case keeps the values of a larger one, so that it can fail in the same way."""
    for axis, (has, needs) in enumerate(zip(example.shape, shape, strict=True)):
        if has != needs:
            example = example.index_select(axis, torch.arange(needs, device=example.device) % has)
    return example.cpu()


def _own(family: str, make: Family, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    with blaming(f"the family {family}"):
        changed = dict(make({name: x.clone() for name, x in tensors.items()}))
    for name, x in changed.items():
        if name not in tensors or getattr(x, "shape", None) != tensors[name].shape:
            shapes = ", ".join(f"{key}{list(each.shape)}" for key, each in tensors.items())
            raise InputError(f"the family {family} gave a {name} that is none of {shapes}")
    return {name: x.detach().to("cpu", tensors[name].dtype) for name, x in changed.items()}


def amended(
    example: Example, survey: Survey, drawn: Tensors, family: str, own: Mapping[str, Family]
) -> dict[str, Tensor]:
    """Uses PyTorch's generator, which the caller seeds."""
    tensors = {name: drawn[name] for name in example.tensors}
    if family == EXAMPLE and extents_of(tensors) == extents_of(example.tensors):
        return {name: x.cpu() for name, x in example.tensors.items()}
    lengths = survey.lengths_in(extents_of(tensors))
    for name, x in tensors.items():
        kind = survey.kinds[name]
        if kind.draw:
            try:
                x = kind.draw(tuple(x.shape), lengths)
            except NoValuesError:
                continue  # The case is refused before any kernel gets it.
        elif family == EXAMPLE and kind.name != "unit_rows":
            x = _repeated(example.tensors[name], x.shape)
        elif family == OTHER_SIGNS and name in survey.guessed:
            x = torch.randn(x.shape) * 10 ** (4 * torch.rand(*x.shape[:-1], 1) - 2).squeeze(0)
        tensors[name] = survey.typed(name, x)
    return tensors | (_own(family, own[family], tensors) if family in own else {})


def objection_to_sizes(example: Example, survey: Survey, inputs: Tensors) -> str | None:
    """Why some input can have no values at these sizes, if so."""
    lengths = survey.lengths_in(extents_of({name: inputs[name] for name in example.tensors}))
    for name, kind in survey.kinds.items():
        if kind.draw and not inputs[name].is_floating_point() and not inputs[name].any():
            try:
                kind.draw(tuple(inputs[name].shape), lengths)
            except NoValuesError as error:
                return f"{name} can have no values at these sizes: {error}"
    return None
