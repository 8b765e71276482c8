"""Calls the user's kernel on the engine's tensors, as the example calls the reference."""

import re
from collections.abc import Mapping
from typing import Any

from torch import Tensor

from assay._call import RefusalError, explain, is_deliberate
from assay._torch_reference.example import Function
from assay._torch_reference.operation import Operation
from assay._torch_reference.solver import upstream_of
from assay._torch_reference.survey import extents_of

# Triton raises these before it launches anything.
_COMPILER_ERRORS = ("CompilationError", "CompileTimeAssertionFailure", "OutOfResources")
# TORCH_CHECK raises RuntimeError, as a crash does, so only its words tell them apart.
_CHECK_WORDS = re.compile(
    r"contiguous|to be true, but got false|supports?\b|supported|multiple of|divisible|"
    r"power of|view size is not compatible|no available kernel",
    re.IGNORECASE,
)
_RAISED_WORDS = re.compile(r"exceed|must|expect|require|too (large|big|many|long)", re.IGNORECASE)


def _is_refusal(error: BaseException) -> bool:
    kinds = [kind.__name__ for kind in type(error).__mro__]
    if isinstance(error, AssertionError | ValueError) or set(kinds) & set(_COMPILER_ERRORS):
        return True
    if "InterpreterError" in kinds and error.__cause__ is not None:
        return _is_refusal(error.__cause__)
    text = str(error)
    if not isinstance(error, RuntimeError) or "CUDA" in text.partition(":")[0]:
        return False
    return bool(_CHECK_WORDS.search(text) or (is_deliberate(error) and _RAISED_WORDS.search(text)))


class AdaptedKernel:
    def __init__(self, kernel: Function, operation: Operation, is_recorded: bool = False) -> None:
        """With `is_recorded`, the call is for a script, which repeats no upstream gradient."""
        if (
            is_recorded
            and operation.signature.gradients
            and None in operation.survey.output_lengths.values()
        ):
            raise NotImplementedError("an upstream gradient has another shape than its output")
        self._operation, self._example = operation, operation.example
        self._call = operation.example.caller(kernel, "the kernel")

    def __call__(self, given: Mapping[str, Any]) -> dict[str, Tensor]:
        try:
            return self._results_of(given)
        except Exception as error:
            tensors = {name: given[name] for name in self._example.tensors}
            is_like_example = extents_of(tensors) == extents_of(self._example.tensors) and all(
                x.is_contiguous() and x.data_ptr() % 16 == 0 for x in given.values()
            )
            if is_like_example or not _is_refusal(error):
                raise
            reason = " ".join(explain(error, always_in_full=True).split())
            raise RefusalError(reason[-200:]) from error

    def _results_of(self, given: Mapping[str, Tensor]) -> dict[str, Tensor]:
        signature, example = self._operation.signature, self._example
        tensors = {name: example.placed(name, given[name]) for name in example.tensors}
        copies = [name for name, x in tensors.items() if x is not given[name]]
        results = signature.forward(self._call, tensors)
        # An output of the wrong rank is reported as that.
        if all(results[name].dim() == signature.ranks[name] for name in signature.upstream):
            results |= signature.backward(results, tensors, upstream_of(signature, results, given))
        for name in copies:  # So that the engine sees what became of them.
            given[name].copy_(tensors[name].detach())
        return {name: x.detach() for name, x in results.items() if name not in signature.in_outs}
