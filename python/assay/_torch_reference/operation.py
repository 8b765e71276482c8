"""An operation that is given by a reference, with the functions that the engine calls back."""

import json
import re
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from assay import _native
from assay._call import explain
from assay._native import InputError
from assay._torch_reference.aten import UnsupportedError
from assay._torch_reference.description import Description
from assay._torch_reference.example import TYPE_NAMES, Tensors
from assay._torch_reference.modes import drawing
from assay._torch_reference.overrides import list_sizes, require_known, stated_axes
from assay._torch_reference.problem import blaming, problem_of
from assay._torch_reference.signature import Signature, same_values
from assay._torch_reference.solver import Solver, Truth
from assay._torch_reference.survey import Survey, extents_of
from assay._torch_reference.values import amended, objection_to_sizes

Views = Mapping[str, Any]
REGISTERED: dict[str, "Operation"] = {}
_SECONDS_PER_ELEMENT = 1.5e-7  # For the engine to draw, guard and score it.


def _name_of(reference: Any) -> str:
    name = getattr(reference, "__name__", type(getattr(reference, "func", reference)).__name__)
    name = re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_")
    return f"reference.{name or 'function'}"


def _tensors(views: Views) -> dict[str, Tensor]:
    return {name: torch.from_dlpack(view) for name, view in views.items()}


def _is_alike(known: Tensors, inputs: Tensors) -> bool:
    """Integers and masks are constants on a tape."""
    return all(
        x.is_floating_point() and (x.shape, x.stride()) == (known[name].shape, known[name].stride())
        for name, x in inputs.items()
    )


class Operation:
    """Raises InputError."""

    def __init__(self, stated: Mapping[str, Any], with_gradients: bool = True) -> None:
        """`stated` has the keywords of `assay.check`."""
        if taken := [key for key in ("op", "like", "arrays") if key in stated]:
            raise InputError(f"a reference describes the operation, so leave out {taken[0]}")
        problem = problem_of(stated)
        self.name, self.example = _name_of(problem.forms[0]), problem.example
        self.kernel_of = problem.kernel_of
        example, sizes = self.example, stated.get("sizes", {})
        forms = [example.caller(form, "each form") for form in problem.forms]
        self._reference = forms[0]
        require_known("kinds", kinds := stated.get("kinds", {}), example.tensors, "input")
        axes = stated_axes(stated["axes"], example) if "axes" in stated else None
        with blaming("the reference"), torch.inference_mode(False):
            self.signature = Signature.of(forms[0], example, with_gradients)
            if not self.signature.outputs and not self.signature.in_outs:
                raise UnsupportedError("it returns no tensor, and changes none")
            axes = {} if sizes == "example" else axes
            self.survey = Survey(forms[0], example, self.signature, kinds, axes)
        if sizes != "example":
            list_sizes(sizes, self.survey.axes)
        reals = [name for name, x in example.tensors.items() if x.is_floating_point()]
        varying = [name for name in reals if self.survey.kinds[name].varies]
        gates = [name for name in reals if self.survey.kinds[name].name == "log_gate"]
        self.solver = Solver(
            forms, example, self.signature, varying, gates, bool(self.survey.looped)
        )
        self.solver.try_out(self.survey.short)
        self._description = Description(example, self.signature, self.survey, self.solver)
        self._families = stated.get("extra_families", {})
        if not isinstance(self._families, Mapping) or not all(
            map(callable, self._families.values())
        ):
            raise InputError("extra_families must map each name to a function")
        self._truths: list[tuple[dict[str, Tensor], Truth]] = []
        least = {name: axis.least for name, axis in self.survey.axes.items()}
        self._least_seconds = self._seconds_at(least)

    def declaration(self) -> dict[str, str]:
        return {"op": self.name, "device": self.example.device.type}

    def register(self) -> None:
        """Another operation of this name may have been registered since the last time."""
        if REGISTERED.get(self.name) is self:
            return
        families = self._description.families() | dict.fromkeys(self._families, "the user's own")
        # A loop over tokens is slow, and must still get past the chunks of a kernel.
        looped = dict.fromkeys(self.survey.looped, 130)
        few = {name: max(axis.least, min(axis.short, 8)) for name, axis in self.survey.axes.items()}
        seconds = max(0.1, 1.5 * self.survey.cost.seconds(few | looped))
        fields = self._description.as_fields() | {"name": self.name, "seconds_per_case": seconds}
        REGISTERED[self.name] = self
        try:
            _native.register_reference(json.dumps(fields), list(families.items()), bool(looped))
        except InputError as error:
            del REGISTERED[self.name]
            raise InputError(f"cannot describe {self.name}: {error}") from None

    def _sizes_of(self, inputs: Tensors) -> dict[str, int]:
        extents, plain = extents_of(inputs), self.survey.lengths.items()
        return {str(x): extents[at] for at, x in plain if str(x) in self.survey.axes}

    def _truth_of(self, inputs: Tensors) -> Truth:
        """The engine asks for it several times, and may try another case in between."""
        for known, truth in self._truths:
            if all(same_values(known[name], x) for name, x in inputs.items()):
                return truth
        taped = [x for known, x in self._truths if x.tape.is_whole and _is_alike(known, inputs)]
        truth = self.solver.truth_like(inputs, taped[0]) if taped else self.solver.truth(inputs)
        self._truths = [({name: x.clone() for name, x in inputs.items()}, truth), *self._truths[:1]]
        return truth

    def _shapes_of(self, inputs: Tensors) -> dict[str, list[int]] | None:
        """None where only the reference can tell."""
        lengths, sizes = self.survey.output_lengths, self._sizes_of(inputs)
        if self.survey.usage.has_dynamic_shapes or None in lengths.values():
            return None
        return {
            name: [x.of(sizes) for (owner, _), x in lengths.items() if owner == name and x]
            for name in self.signature.outputs.values()
        }

    def _seconds_at(self, sizes: Mapping[str, int]) -> float:
        elements = 0
        for lengths in (self.survey.lengths, self.survey.output_lengths):
            counts: dict[str, int] = {}
            for (name, _), length in lengths.items():
                counts[name] = counts.get(name, 1) * max(length.of(sizes) if length else 1, 0)
            elements += sum(counts.values()) * (2 if self.signature.gradients else 1)
        return self.survey.cost.seconds(sizes) + elements * _SECONDS_PER_ELEMENT

    def other_types(self) -> dict[str, list[str]]:
        """A plain reference often leaves in fp32 or int64 what a kernel returns in fewer bits."""
        types, found = self.signature.types, {}
        for name in self.signature.outputs.values():
            if types[name] == torch.float32:
                found[name] = [TYPE_NAMES[self.solver.input_type]]
            elif types[name].is_floating_point:
                found[name] = ["fp32"]
            elif types[name] in (torch.int32, torch.int64):
                found[name] = ["int32", "int64"]
        return found

    def forget(self) -> None:
        """Frees the last cases, which may be large."""
        self._truths = []

    # --- What the engine calls

    def seconds(self, sizes: str) -> float:
        """Beyond those of the smallest case, since fewer rows make a large weight no smaller."""
        return self._seconds_at(json.loads(sizes)) - self._least_seconds

    def amend(self, views: Views, family: str, seed: int) -> dict[str, Tensor]:
        drawn = _tensors(views)
        with drawing(seed):
            tensors = amended(self.example, self.survey, drawn, family, self._families)
        return {name: x for name, x in tensors.items() if x is not drawn[name]}

    def refusal(self, views: Views) -> str | None:
        inputs = _tensors(views)
        with drawing(0):
            if objection := objection_to_sizes(self.example, self.survey, inputs):
                return objection
        try:
            truth = self._truth_of(inputs)
        except UnsupportedError as error:
            raise InputError(f"the reference cannot be used: {error}") from error
        except Exception as error:
            return f"the reference raised {explain(error, always_in_full=True)}".partition("\n")[0]
        if truth.not_finite:
            return f"the reference's own {truth.not_finite[0]} is not finite"
        for name, shape in (self._shapes_of(inputs) or {}).items():
            if list(truth.results[name].shape) != shape:
                return f"the reference gives {name} another form of shape at these sizes"
        return None

    def outputs(self, views: Views) -> dict[str, tuple[str, list[int]]]:
        inputs, signature = _tensors(views), self.signature
        if (shapes := self._shapes_of(inputs)) is None:
            with blaming("the reference"):
                results = self._truth_of(inputs).results
            shapes = {name: list(results[name].shape) for name in signature.outputs.values()}
        shapes |= {name: list(inputs[of].shape) for of, name in signature.gradients.items()}
        return {name: (TYPE_NAMES[signature.types[name]], shape) for name, shape in shapes.items()}

    def solve(self, views: Views, level: str = "", model: int = 0) -> dict[str, Tensor]:
        """With no class, the truth."""
        inputs = _tensors(views)
        with blaming("the reference"):
            truth = self._truth_of(inputs)
            results = truth.results
            if level:
                sizes = self._sizes_of(inputs)
                tokens = [sizes[name] for name in self.survey.looped]
                results = self.solver.model(inputs, truth, level, model, tokens)
        return {name: x.cpu() for name, x in results.items()}

    def judge(self, views: Views, outputs: Views, level: str) -> tuple[str, str, int] | None:
        inputs = _tensors(views)
        with blaming("the reference"):
            truth = self._truth_of(inputs)
            return self.solver.objection_to_indices(inputs, truth, level, _tensors(outputs))

    def advice(self, views: Views) -> list[str]:
        inputs = _tensors(views)
        outside = [
            name
            for name in self.survey.guessed
            if inputs[name].numel() and not 0 <= inputs[name].min() <= inputs[name].max() <= 1
        ]
        kinds = json.dumps({name: [0, 1] for name in outside})
        return [
            f"the example has {', '.join(outside)} within [0, 1], and this case does not: if the "
            f"kernel is meant for that range alone, declare kinds={kinds}"
        ][: len(outside)]
