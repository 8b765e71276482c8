"""The truth of one case, and its honest models."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress

import torch
from torch import Tensor

from assay._torch_reference.arithmetic import Arithmetic
from assay._torch_reference.aten import UnsupportedError, is_real
from assay._torch_reference.example import Caller, Example, Tensors
from assay._torch_reference.interpreter import Interpreter
from assay._torch_reference.model import Model, WatchedModel
from assay._torch_reference.modes import unfused
from assay._torch_reference.problem import blaming
from assay._torch_reference.rounding import Rounding
from assay._torch_reference.shadows import NARROW, VARIES
from assay._torch_reference.signature import Signature
from assay._torch_reference.tape import Tape

_MODELS = 16  # As many as the engine asks for before it fails a case.
# Rounding may take a model outside what the reference accepts. It then has nothing to add.
_OBJECTIONS = (ValueError, IndexError, AssertionError, torch.linalg.LinAlgError)


def upstream_of(signature: Signature, outputs: Tensors, inputs: Tensors) -> dict[str, Tensor]:
    """By the outputs' names. A gradient that the engine could not size is repeated to fit."""
    found = {}
    for name, key in signature.upstream.items():
        gradient = inputs[key]
        for axis, (has, needs) in enumerate(zip(gradient.shape, outputs[name].shape, strict=True)):
            if has != needs:
                at = torch.arange(needs, device=gradient.device) % has
                gradient = gradient.index_select(axis, at)
        found[name] = gradient
    return found


class Solver:
    def __init__(
        self,
        forms: Sequence[Caller],
        example: Example,
        signature: Signature,
        varying: Sequence[str],
        gates: Sequence[str],
        loops: bool,
    ) -> None:
        """The first form gives the truth. `varying` names the inputs that a kernel may round."""
        self._forms, self._example, self._signature = forms, example, signature
        self._gates, self._loops = gates, loops
        bits = {name: _bits_of(example.types[name]) for name in varying}
        least = min(bits.values(), default=32)
        narrowest = [name for name in varying if bits[name] == least]
        types = {example.types[name] for name in narrowest}
        is_fp16 = types == {torch.float16}
        self.input_type = (
            torch.float32 if least > 16 else torch.float16 if is_fp16 else torch.bfloat16
        )
        self.narrowest = narrowest
        self._choices: dict[str, int] = {}
        """For an output that is the indices of one choice, which choice that is."""
        self._traits = {name: VARIES | NARROW * (name in narrowest) for name in varying}
        self._traits |= dict.fromkeys(signature.upstream.values(), VARIES | NARROW)

    def _placed(self, inputs: Tensors) -> dict[str, Tensor]:
        example = self._example
        tensors = {name: example.placed(name, inputs[name].clone()) for name in example.tensors}
        for name in self._signature.upstream.values():
            tensors[name] = inputs[name].to(example.device, copy=True)
        return tensors

    def _run(
        self, form: Caller, inputs: Tensors, arithmetic: Arithmetic, tape: Tape | None = None
    ) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """The results in this arithmetic, and as the reference itself has them."""
        signature, interpreter = self._signature, Interpreter(arithmetic, tape or Tape(False))
        with torch.inference_mode(False):
            tensors = self._placed(inputs)
            for name, tensor in tensors.items():
                if tensor.is_floating_point():
                    interpreter.add_input(tensor, self._traits.get(name, 0))
            with interpreter.running():
                written = signature.forward(form, tensors)
            results = {name: interpreter.value_of(x) for name, x in written.items()}
            if signature.gradients:
                interpreter.start_backward(max(x.numel() for x in written.values()))
                with interpreter.running():
                    upstream = upstream_of(signature, written, tensors)
                    gradients = signature.backward(written, tensors, upstream)
                results |= {name: interpreter.value_of(x) for name, x in gradients.items()}
                written |= gradients
        return results, written

    def try_out(self, tensors: Tensors) -> None:
        """Raises InputError for a reference or a form that could judge nothing."""
        inputs = dict(tensors)
        for output, name in self._signature.upstream.items():
            rank = self._signature.ranks[output]
            inputs[name] = torch.ones([1] * rank, dtype=self._signature.types[output], device="cpu")
        with blaming("the reference"):
            truth, again = self.truth(inputs), self.truth(inputs)
            for name in truth.results:
                if _distance(truth.results[name], again.results[name]) > 1e-9:
                    raise UnsupportedError(
                        f"two calls on the same inputs give different values of {name}: it must "
                        "not be random, nor keep anything from one call to the next"
                    )
        self._choices = {
            name: place
            for name, x in truth.results.items()
            for place, choice in truth.arithmetic.choices.items()
            if not is_real(x) and choice.gives(x)
        }
        for number, form in enumerate(self._forms[1:], 1):
            with blaming(f"form {number}"):
                results, _ = self._run(form, inputs, Arithmetic())
                for name, x in truth.results.items():
                    if _distance(x, results[name]) > 1e-6:
                        raise UnsupportedError(f"in fp64 its {name} differs from the reference's")

    def truth(self, inputs: Tensors) -> "Truth":
        arithmetic, tape = Arithmetic(), Tape(is_wanted=self._loops)
        results, written = self._run(self._forms[0], inputs, arithmetic, tape)
        tape.finish()
        return Truth(arithmetic, tape, results, written)

    def truth_like(self, inputs: Tensors, known: "Truth") -> "Truth":
        """From a whole tape of real inputs of the same shapes, on which alone the steps depend."""
        arithmetic, signature = Arithmetic(), self._signature
        with unfused():
            tensors = self._placed(inputs)
            tape = known.tape.on(tensors.values())
            written = signature.forward(self._forms[0], tensors)
            written |= signature.backward(
                written, tensors, upstream_of(signature, written, tensors)
            )
        # The interpreter takes its products from fp64, and so overflows less than this run.
        if not all(x.isfinite().all() for x in written.values()):
            return self.truth(inputs)
        results = dict(zip(known.results, tape.replay(arithmetic), strict=True))
        return Truth(arithmetic, tape, results, written)

    def model(
        self, inputs: Tensors, truth: "Truth", level: str, index: int, tokens: list[int]
    ) -> dict[str, Tensor]:
        """`tokens` has the length of each axis that the reference loops over."""
        form = self._forms[(index + index // 4) % len(self._forms)]
        decided = truth.arithmetic if form is self._forms[0] else Arithmetic()
        model = Model(Rounding(level, self.input_type, index, bool(tokens)), decided, tokens)
        try:
            if form is self._forms[0] and truth.tape.is_whole:
                results = dict(zip(truth.results, truth.tape.replay(model), strict=True))
            else:
                results, _ = self._run(form, inputs, model)
        except _OBJECTIONS:
            return truth.results
        if any(results[name].shape != x.shape for name, x in truth.results.items()):
            raise UnsupportedError("rounding alone changes the shape of its result")
        if model.decays:
            gradients = self._signature.gradients
            products = [inputs[x].to(results[d_x]) * results[d_x] for x, d_x in gradients.items()]
            for d_gate in (gradients[gate] for gate in self._gates if gate in gradients):
                results[d_gate] = model.decays.from_products(results[d_gate], products)
        return results

    def objection_to_indices(
        self, inputs: Tensors, truth: "Truth", level: str, outputs: Tensors
    ) -> tuple[str, str, int] | None:
        """The output, what is wrong with it, and at which element."""
        for name, place in self._choices.items():
            choice, given = truth.arithmetic.choices.get(place), outputs.get(name)
            if choice is None or given is None or not choice.gives(truth.results[name]):
                continue
            operands = self._operands_at(place, inputs, truth, level)
            if given.numel() and (found := choice.objection(given.long(), operands)):
                return name, *found
        return None

    def _operands_at(
        self, place: int, inputs: Tensors, truth: "Truth", level: str
    ) -> Iterator[Tensor]:
        for index in range(_MODELS):
            rounding = Rounding(level, self.input_type, index, False)
            model = WatchedModel(rounding, truth.arithmetic, [])
            with suppress(*_OBJECTIONS):
                self._run(self._forms[0], inputs, model)
            for operand in model.decided[place : place + 1]:
                if operand.shape == truth.arithmetic.decided[place].shape:
                    yield operand


class Truth:
    def __init__(
        self, arithmetic: Arithmetic, tape: Tape, results: dict[str, Tensor], written: Tensors
    ) -> None:
        self.arithmetic, self.tape, self.results = arithmetic, tape, results
        self.not_finite = [
            name
            for name, x in written.items()
            if x.is_floating_point() and bool((~x.isfinite() & (x != results[name])).any())
        ]
        """The results in which the reference, run as it is written, overflows or has NaN."""


def _distance(a: Tensor, b: Tensor) -> float:
    if a.shape != b.shape:
        return math.inf
    a, b = (x.double().nan_to_num(0, 0, 0) for x in (a, b))
    return float((a - b).norm() / (a.norm() + 1e-3))


def _bits_of(dtype: torch.dtype) -> int:
    """fp8 is multiplied as 16 bits are, and fp64 is judged as fp32 is."""
    return 16 if dtype.itemsize <= 2 else 32
