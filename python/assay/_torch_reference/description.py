"""What was inferred, in the form that the engine takes, and in words for the report."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import torch

from assay._torch_reference.axes import Axis, Length
from assay._torch_reference.example import TYPE_NAMES, Example
from assay._torch_reference.kinds import DRAWN, Kind
from assay._torch_reference.signature import Signature
from assay._torch_reference.solver import Solver
from assay._torch_reference.survey import Survey

EXAMPLE = "example"
OTHER_SIGNS = "other-signs"
_ANY_LENGTH = "?"
# An upstream gradient has this length where its output's has no formula. It is then repeated.
_PERIOD = 37
_ROLE_WORDS = {"summed": "rows", "sequential": "tokens", "independent": "separate problems"}


def roles_of(survey: Survey, example: Example) -> dict[str, str]:
    """In the engine's words, where the last axis of an input is a channel and rows are "summed"."""
    last = {
        name
        for tensor, x in example.tensors.items()
        if x.dim() > 1 or len(survey.axes) == 1
        for name in survey.lengths.get((tensor, x.dim() - 1), Length()).axes
    }
    roles = {
        name: "channel" if axis.role == "summed" and name in last else axis.role
        for name, axis in survey.axes.items()
    }
    # Rows are judged beside their neighbours, so the innermost separate axis counts rows.
    separate = [
        (position, name)
        for (_, position), length in survey.output_lengths.items()
        for name in (length or Length()).axes
        if roles[name] == "independent"
    ]
    if separate and "sequential" not in roles.values():
        roles[max(separate)[1]] = "summed"
    return roles


def _axis(axis: Axis, roles: Mapping[str, str], loops: bool) -> dict[str, Any]:
    def allowed(*sizes: int) -> list[int]:
        return [-(-max(size, axis.least) // axis.step) * axis.step for size in sizes]

    role = roles[axis.name]
    fields: dict[str, Any] = {"role": role, "least": axis.least, "multiple_of": axis.step}
    if axis.sizes:
        return fields | {"only": axis.sizes}
    if axis.is_window:  # Kernels unroll their taps, and would compile for hours on hundreds.
        # The first edges meet the shortest sequences, which should have fewer tokens than taps.
        sizes = {"usual": [2, 3, axis.example], "edges": [4, 7, 5, 3, 2, 1]}
        sizes |= {"of_models": [axis.example], "stretched": [2 * axis.example + 1]}
        return fields | {purpose: allowed(*each) for purpose, each in sizes.items()}
    if axis.is_looped and role == "sequential":
        # Each token costs the same few dozen calls however small they are, so tokens are spared.
        sizes = {"usual": [5, 12, 9], "edges": [1, 2, 3, 64, 7, 15, 17, 65, 33, 4, 16, 6]}
        sizes |= {"of_models": [20, 9], "stretched": []}
        return fields | {purpose: allowed(*each) for purpose, each in sizes.items()}
    # A kernel that takes few sizes probably takes the example's, and multiples of its tile.
    if role == "channel":
        fields["usual"] = [*allowed(8, 16, 24), axis.example]
        # Several channels take turns at being long, since their product is the work.
        channels = [name for name, each in roles.items() if each == role]
        turn, edges = channels.index(axis.name), (129, 1, 3, 127, 64, 33, 7, 257, 2, 128, 1025, 31)
        fields["edges"] = allowed(*edges[turn:], *edges[:turn])
        if len(channels) == 2 and loops:  # They are a head's, and each token has their product.
            fields["of_models"] = allowed(*(128, 256, 64, 96, 128)[turn:][:4])
        if len(channels) > 2:
            fields["of_models"] = allowed(*(256 if i == turn % 4 else 16 for i in range(4)))
    elif role == "independent":
        fields["usual"] = [*allowed(2, 3), axis.example]
    else:
        fields["usual"] = [*allowed(5, 12, 19), axis.example]
        fields["edges"] = allowed(1, 2, 3, 64, 7, 15, 17, 129, 33, 63, 128, 65)
    if len(roles) == 1:  # A flat tensor is as long as all of a model's axes together.
        fields["stretched"] = allowed(4099, 65_539, 1_048_583)
    return fields


def _values(kind: Kind, columns: int) -> dict[str, Any]:
    """The engine multiplies the values of each kind, which have a size of their own, by `scale`."""
    if kind.name not in DRAWN:
        return {"kind": "given"}
    scales = {
        "activation": kind.scale,
        "logit": kind.scale / 2,
        "weight": kind.scale * math.sqrt(columns),
        "log_gate": kind.scale / 0.12,
        "positive": kind.scale / 0.11,
    }
    centre = kind.centre if kind.name in ("activation", "weight") else 0
    return {"kind": kind.name, "scale": scales.get(kind.name, 1) or 1, "centre": centre}


class Description:
    def __init__(
        self, example: Example, signature: Signature, survey: Survey, solver: Solver
    ) -> None:
        self._example, self._signature, self._survey = example, signature, survey
        self._input_type = solver.input_type
        self.roles = roles_of(survey, example)
        self._axes = {n: _axis(x, self.roles, bool(survey.looped)) for n, x in survey.axes.items()}
        for name, kind in survey.kinds.items():
            dimensions = [survey.lengths[name, i] for i in range(example.tensors[name].dim())]
            dimensions = dimensions[-1:] if kind.most_columns else dimensions
            counted = [axis for length in dimensions for axis in length.axes]
            for axis in survey.axes.values():
                if axis.example == kind.distinct_below and axis.name not in counted:
                    self._axes[axis.name]["holds"] = counted
        has_product = bool(survey.usage.multiplied & set(solver.narrowest))
        self._uses_tensor_cores = has_product and solver.input_type != torch.float32

    def _symbol(self, length: Length | None, otherwise: str) -> str:
        if length is None:
            return otherwise
        if not length.axes or length == Length(length.axes[:1]):
            return str(length)
        symbol = f"({length})"
        self._axes[symbol] = {"role": self.roles[length.axes[-1]], "follows": asdict(length)}
        return symbol

    def _input_axes(self, name: str) -> list[str]:
        rank = self._example.tensors[name].dim()
        return [self._symbol(self._survey.lengths[name, i], "") for i in range(rank)]

    def _output_axes(self, name: str, otherwise: str) -> list[str]:
        rank = self._survey.usage.outputs[name].dim()
        return [self._symbol(self._survey.output_lengths[name, i], otherwise) for i in range(rank)]

    def _judge(self, name: str, dtype: torch.dtype) -> str:
        if dtype.is_floating_point:
            return "budget"
        return "index" if name in self._survey.usage.indices else "code"

    def _inputs(self) -> dict[str, Any]:
        found: dict[str, dict[str, Any]] = {}
        for name, x in self._example.tensors.items():
            found[name] = {"axes": self._input_axes(name)}
            found[name] |= _values(self._survey.kinds[name], x.shape[-1] if x.dim() else 1)
            if x.dtype != self._input_type:
                found[name]["dtype"] = TYPE_NAMES[x.dtype]
            if name in self._signature.in_outs:
                found[name] |= {"is_updated": True, "judge": self._judge(name, x.dtype)}
        # These are exact in the input type, in case the kernel returns its output in that.
        for output, name in self._signature.upstream.items():
            found[name] = {"axes": self._output_axes(output, str(_PERIOD)), "kind": "upstream"}
            if self._signature.types[output].itemsize < self._input_type.itemsize:
                found[name]["dtype"] = TYPE_NAMES[self._signature.types[output]]
        return found

    def _outputs(self) -> dict[str, Any]:
        signature = self._signature
        axes = {name: self._output_axes(name, _ANY_LENGTH) for name in signature.outputs.values()}
        axes |= {name: self._input_axes(of) for of, name in signature.gradients.items()}
        return {
            name: {
                "axes": symbols,
                "dtype": TYPE_NAMES[signature.types[name]],
                "judge": self._judge(name, signature.types[name]),
            }
            for name, symbols in axes.items()
        }

    def _notes(self) -> list[str]:
        example, survey, signature = self._example, self._survey, self._signature
        shapes = [
            f"{name}[{', '.join(str(survey.lengths[name, i]) for i in range(x.dim()))}]"
            for name, x in example.tensors.items()
            if name not in example.state
        ]
        shapes += [f"{len(example.state)} tensors of the module"] * bool(example.state)
        judged = [*signature.outputs.values(), *(f"{x} in place" for x in signature.in_outs)]
        judged += [x for of, x in signature.gradients.items() if of not in example.state]
        judged += ["the parameters' gradients"] * bool(signature.gradients.keys() & example.state)
        axes = [
            f"{name} {'taps' if axis.is_window else _ROLE_WORDS.get(self.roles[name], 'channels')}"
            + f" in steps of {axis.step}" * (axis.step > 1)
            + f" of {' or '.join(map(str, axis.sizes or ()))}" * bool(axis.sizes)
            for name, axis in sorted(survey.axes.items())
        ]
        axes += [f"{name} follows them" for name in example.derived if axes]
        kinds: dict[str, list[str]] = {}
        for name, kind in survey.kinds.items():
            if name not in example.state:
                kinds.setdefault(str(kind), []).append(name)
        return [
            f"inferred: {', '.join(shapes)} -> {', '.join(judged)}",
            f"axes: {', '.join(axes) or 'none, so every case has the shapes of the example'}",
            "values: " + "; ".join(f"{', '.join(names)}: {kind}" for kind, names in kinds.items()),
        ]

    def families(self) -> dict[str, str]:
        found = {EXAMPLE: "the example itself"}
        if any(self._survey.kinds[name].name == "fraction" for name in self._survey.guessed):
            found[OTHER_SIGNS] = "both signs and other sizes, where the example lies in [0, 1]"
        return found

    def as_fields(self) -> dict[str, Any]:
        inputs, outputs = self._inputs(), self._outputs()
        sizes = {name: axis.example for name, axis in self._survey.axes.items()}
        return {
            "summary": "given by a PyTorch reference",
            "dtypes": [TYPE_NAMES[self._input_type]],
            "uses_tensor_cores": self._uses_tensor_cores,
            "notes": self._notes(),
            "sizes": [*self._axes.items()],
            "inputs": [*inputs.items()],
            "outputs": [*outputs.items()],
            "example": {"dtype": TYPE_NAMES[self._input_type], **sizes},
            "keeps_whole": any(kind.structures for kind in self._survey.kinds.values()),
        }
