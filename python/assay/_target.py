"""Python functions as kernels for the engine."""

import importlib.util
import json
import sys
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from assay import _autograd, _call, _decode, _delta, _frameworks, _native, _ncp_adapters
from assay._addresses import finder
from assay._autotune import Candidates
from assay._guess import guess_declaration
from assay._native import InputError
from assay._own_kernels import on_own_kernels
from assay._script import Subject, script_for
from assay._signature import parameters_of

if TYPE_CHECKING:
    from assay._torch_reference.operation import Operation

_Adapt = Callable[[Callable[..., Any]], Callable[[dict[str, Any]], Any]]
_ADAPTERS: dict[str, Callable[..., Any]] = {
    **_delta.ADAPTERS,
    **_decode.ADAPTERS,
    **_ncp_adapters.ADAPTERS,
}
LAUNCHER = [sys.executable, "-m", "assay"]


class PythonKernel:
    """What the engine calls. `overrides` is the JSON that declares the function."""

    def __init__(
        self,
        function: Callable[..., Any],
        overrides: str,
        address: str,
        operation: "Operation | None" = None,
    ) -> None:
        """`operation` is for a function that is judged against a reference."""
        stated = json.loads(overrides)
        guessed = {}
        if operation is not None:
            operation.register()
            guessed = operation.declaration()
        elif stated.get("like") == "auto":
            del stated["like"]
            guessed = guess_declaration(function, op_is_stated="op" in stated)
        resolved = json.loads(_native.resolve(json.dumps(guessed | stated)))
        self.address = address
        self.name = address or getattr(function, "__qualname__", type(function).__name__)
        own: dict[str, Any] = {"allocates_outputs": True, "has_candidates": True, **guessed}
        if domain := _decode.domain_of(resolved["like"], function):
            own["domain"] = domain
        elif resolved["like"] == "transformers" and "cu_seqlens" in parameters_of(function):
            own["domain"] = {"packed": [False, True]}
        elif not resolved["like"] and resolved["on_request"]:
            asked = resolved["on_request"].keys() & parameters_of(function)
            knobs = [resolved["on_request"][parameter] for parameter in asked]
            own["domain"] = {knob: resolved["choices"][knob] for knob in knobs}
        self.declaration = json.dumps(own)
        self.families: list[str] = resolved["families"]
        self._resolved = resolved
        resolved["other_types"] = {name: ["fp32"] for name in resolved["may_be_fp32"]}
        if operation is None:
            adapt: _Adapt = partial(_adapted, resolved=resolved)
            self._function = adapt(on_own_kernels(function, resolved["device"]))
        else:
            from assay._torch_reference.kernel import AdaptedKernel

            adapt = partial(AdaptedKernel, operation=operation, is_recorded=True)
            self._function = AdaptedKernel(function, operation)
            resolved["other_types"] = operation.other_types()
        self._candidates = Candidates(resolved["device"] == "cuda")
        needs_torch = f"the preset {resolved['like']}" if resolved["like"] else ""
        if _takes_autograd(function, resolved):
            needs_torch = "autograd"
        self._framework = _frameworks.choose(stated.get("arrays"), resolved["device"], needs_torch)
        self._held = _call.HeldResults()
        self._is_timed = False
        self._store_later: Callable[[], None] | None = None
        self.gpu_index = self._framework.gpu_index() if resolved["device"] == "cuda" else 0
        self._subject = Subject(
            function=function,
            name=self.name,
            address=address,
            arrays=self._framework.module,
            operation=resolved,
            adapt=adapt,
        )

    def start_job(self) -> None:
        self._store_later = None
        self._held = _call.HeldResults()
        if not self._is_timed:  # Or each timed call would wait for its memory.
            self._framework.trim_cache()

    def run(self, views: dict[str, Any], options: dict[str, float], stream: int) -> None:
        self._is_timed = timing = bool(options.pop("timing", False))
        candidate = int(options.pop("candidate", 0))
        if candidate < 0:
            raise NotImplementedError(self._candidates.name_of(-candidate) or "none")
        typed = {name: self._typed(name, number) for name, number in options.items()}
        tuning = nullcontext() if timing else self._candidates.choosing(candidate)
        with self._framework.working_on(stream), tuning:
            store = _call.call(
                self._framework, self._held, self._function, views, typed, self._resolved, timing
            )
            if timing:
                self._store_later = store
            else:
                store()

    def finish(self, stream: int) -> None:
        """Copies the results of a timed call, now that the clock has stopped."""
        store, self._store_later = self._store_later, None
        if store is not None:
            with self._framework.working_on(stream):
                store()

    def returned_type(self, output: str) -> str:
        """Empty unless the last call returned it in 16 bits, which the operation leaves open."""
        found = self._held.type_of(output)
        is_open = found in self._resolved["other_types"].get(output, ())
        return found if is_open and found in ("bf16", "fp16") else ""

    def _typed(self, option: str, number: float) -> Any:
        if option in self._resolved["words"]:
            return self._resolved["words"][option][int(number)]
        if option in _delta.FLAGS:
            return bool(number)
        kinds = {type(choice) for choice in self._resolved["choices"].get(option, ())}
        if kinds == {bool}:
            return bool(number)
        return int(number) if kinds <= {int} and number.is_integer() else number

    def script_for(self, saved: Any, views: dict[str, Any], contents: str) -> Any:
        return script_for(self._subject, self._typed, saved, views, contents)

    explain = staticmethod(_call.explain)
    is_decline = staticmethod(_call.is_decline)


def _call_by_name(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    # `dense` only says that the lengths are equal, so a function need not know of it.
    # And cu_seqlens itself shows whether there are spare rows.
    for hint in {"dense", "spare_rows"} - parameters_of(function).keys():
        arguments.pop(hint, None)
    return function(**arguments)


def _takes_autograd(function: Callable[..., Any], resolved: dict[str, Any]) -> bool:
    if resolved["like"]:
        return bool(resolved["upstream"])
    may = resolved["takes_forward_functions"]
    return bool(may and resolved["upstream"][0] not in parameters_of(function))


def _adapted(
    function: Callable[..., Any], resolved: dict[str, Any]
) -> Callable[[dict[str, Any]], Any]:
    """The function, taking the operation's tensors and options in one dictionary."""
    call = partial(_ADAPTERS.get(resolved["like"], _call_by_name), function)
    if not _takes_autograd(function, resolved):
        return call
    results = [name.removeprefix("d_") for name in resolved["upstream"]]
    return partial(_autograd.gradients_of, call, results, resolved["outputs"])


def reference_operation(stated: Mapping[str, Any]) -> "Operation":
    """The operation that the keyword `reference` gives, with those that go with it."""
    if importlib.util.find_spec("torch") is None:
        raise InputError("a reference needs PyTorch, which is not installed")
    from assay._torch_reference.operation import Operation

    return Operation(stated)


@cache
def _shared_operation(overrides: str) -> "Operation":
    """A command may load several kernels to compare, which must have one operation."""
    return reference_operation(json.loads(overrides))


def load(address: str, overrides: str) -> PythonKernel:
    """From "package.module:function" or "file.py:function"."""
    stated = json.loads(overrides)
    if "reference" in stated:
        operation = _shared_operation(overrides)
        return PythonKernel(operation.kernel_of(address), overrides, address, operation)
    require_no_reference_keywords(stated)
    may_bring_its_op = "op" in stated and stated["op"] not in _native.operations()
    if stated.get("like") != "auto" and not may_bring_its_op:
        _native.resolve(overrides)  # A mistake here should not wait for a slow import.
    function = finder()(address)
    if not callable(function):
        raise InputError(f"{address} is a {type(function).__name__}, not a function")
    return PythonKernel(function, overrides, address)


def require_no_reference_keywords(stated: Mapping[str, Any]) -> None:
    for keyword in ("example", "axes", "sizes", "kinds", "forms", "extra_families"):
        if keyword in stated:
            raise InputError(f"{keyword} goes with a reference, and none is given")
