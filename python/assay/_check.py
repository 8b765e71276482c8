"""assay.check, and its report."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from assay import _native
from assay._addresses import address_of
from assay._sources import file_of
from assay._target import (
    LAUNCHER,
    PythonKernel,
    load,
    reference_operation,
    require_no_reference_keywords,
)

if TYPE_CHECKING:
    from assay._torch_reference.operation import Operation

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Failure:
    family: str
    check: str
    """"verdict", "guard", "error", "known" for one that has gone, or a property's name."""
    tensor: str
    summary: str
    budgets: float
    smallest_case: str
    hints: list[str]
    file: str
    """The saved case, or "" if it was not saved."""
    command: str
    script: str
    """A file that shows the failure without assay, or "" if none was written."""


@dataclass(frozen=True)
class Report:
    """True if the kernel passed. `str` gives the text that the command prints."""

    status: str
    """"passed", "failed" or "nothing-judged"."""
    failures: list[Failure]
    details: dict[str, Any] = field(repr=False)
    """The whole report, as in its JSON form."""
    _text: str = field(repr=False)

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return self._text


def _flags(declaration: Mapping[str, Any]) -> list[str]:
    plain = ("op", "like", "reference", "example", "precision", "device", "arrays")
    flags = [word for key in plain if key in declaration for word in (f"--{key}", declaration[key])]
    rest = {key: value for key, value in declaration.items() if key not in plain}
    return [*flags, "--declaration", json.dumps(rest)] if rest else flags


def _as_list(items: Any) -> list[Any]:
    return [items] if isinstance(items, str | os.PathLike) else list(items)


def _probed(source: PythonKernel | str, overrides: str) -> str:
    """The declaration that `assay probe` finds in place of like="auto"."""
    address = source if isinstance(source, str) else source.address or "python:function"
    with TemporaryDirectory() as folder:
        found = Path(folder, "declaration.json")
        words = ["probe", address, "--declaration", overrides, "--output", str(found)]
        # With no launcher the kernel runs in this process, as it does for the check.
        _native.run_command(words, [], lambda _address, _overrides: source)
        if not found.exists():
            raise _native.InputError(f"cannot probe {address}: the cause is on standard error")
        return found.read_text()


def as_json(declaration: Mapping[str, Any]) -> str:
    try:
        return json.dumps({k: x for k, x in declaration.items() if x is not None}, default=sorted)
    except TypeError as error:
        raise _native.InputError(f"the declaration must be plain data: {error}") from error


def _by_address(stated: Mapping[str, Any]) -> tuple[dict[str, Any], bool]:
    """The keywords as a command would have them, and whether another process could follow that."""
    unknown = [*stated.get("extra_families", ())]

    def address(thing: Any, placeholder: str) -> str:
        if isinstance(thing, str | os.PathLike):
            return os.fspath(thing)
        if not (found := address_of(thing) if callable(thing) else ""):
            unknown.append(placeholder)
        return found or placeholder

    plain = {key: x for key, x in stated.items() if key != "extra_families"}
    for key in plain.keys() & {"reference", "example"}:
        plain[key] = address(plain[key], key.upper())
    if forms := plain.get("forms"):
        forms = forms if isinstance(forms, list | tuple) else [forms]
        plain["forms"] = [address(form, "FORM") for form in forms]
    return plain, not unknown


class Kernel:
    """A function or a TARGET, loaded once for any number of checks."""

    def __init__(
        self, kernel: Callable[..., Any] | PathLike, declaration: Mapping[str, Any]
    ) -> None:
        stated = {key: x for key, x in declaration.items() if x is not None}
        self._operation = reference_operation(stated) if "reference" in stated else None
        if self._operation is None:
            require_no_reference_keywords(stated)
        plain, self._can_be_launched = _by_address(stated)
        self._overrides = as_json(plain)
        self._file = file_of(kernel) if callable(kernel) else None
        self._source: PythonKernel | str
        if self._operation is not None:
            self._source = self._for_reference(kernel, self._operation)
        elif callable(kernel):
            self._source = PythonKernel(kernel, self._overrides, address_of(kernel))
        elif _native.is_native_address(address := os.fspath(kernel)):
            self._source = address
        else:
            self._source = load(address, self._overrides)
        if declaration.get("like") == "auto":
            self._overrides = _probed(self._source, self._overrides)

    def _for_reference(
        self, kernel: Callable[..., Any] | PathLike, operation: "Operation"
    ) -> PythonKernel | str:
        address = address_of(kernel) if callable(kernel) else os.fspath(kernel)
        if callable(kernel) or not _native.is_native_address(address):
            return PythonKernel(operation.kernel_of(kernel), self._overrides, address, operation)
        operation.register()
        return address

    def _declared(self) -> str:
        if self._operation is None:
            return self._overrides
        self._operation.register()
        return json.dumps(json.loads(self._overrides) | self._operation.declaration())

    def families(self) -> list[str]:
        if isinstance(self._source, PythonKernel):
            return self._source.families
        return list(json.loads(_native.resolve(self._declared(), self._source))["families"])

    def check(
        self,
        settings: Mapping[str, Any],
        families: Sequence[str],
        *,
        known: Mapping[str, str],
        inputs: Sequence[PathLike] = (),
        warm_up: bool = True,
    ) -> Report:
        if not all(isinstance(text, str) for item in known.items() for text in item):
            raise _native.InputError("known must map the name of a family or property to a reason")
        settings = {**settings, "source_file": self._file}
        given = {name: value for name, value in settings.items() if value is not None}
        document, text = _native.check(
            self._source,
            self._declared(),
            _flags(json.loads(self._overrides)),
            json.dumps(given, default=os.fspath),
            families,
            inputs,
            dict(known),
            LAUNCHER if warm_up and self._can_be_launched else [],
        )
        if self._operation is not None:
            self._operation.forget()
        details = json.loads(document)["reports"][0]
        found = [
            Failure(**{part.name: failure[part.name] for part in fields(Failure)})
            for failure in details["failures"]
        ]
        return Report(details["status"], found, details, text)


def check(
    kernel: Callable[..., Any] | PathLike,
    *,
    reference: Callable[..., Any] | PathLike | None = None,
    example: Any = None,
    inputs: PathLike | Sequence[PathLike] = (),
    families: str | Sequence[str] = (),
    seed: int = 0,
    seconds: float | None = None,
    huge: bool = False,
    strict: bool = False,
    failures: PathLike | None = "failures",
    known: Mapping[str, str] | None = None,
    html: PathLike | None = None,
    junit: PathLike | None = None,
    verbose: bool = False,
    **declaration: Any,
) -> Report:
    """Judges a function, or any TARGET that the command takes.

        report = assay.check(kernel, reference=plain, example=(x, weight, 1e-5))

    `reference` is a plain PyTorch function or module that defines the kernel, and `example` the
    arguments of one call: a tuple, a dict, or a function that returns one. Sizes and values are
    inferred from them. The keywords `axes`, `sizes`, `kinds`, `forms` and `extra_families` override
    that, as docs/any-operation.md shows.

    `declaration` says what the kernel is: with no reference its `op` or `like`, and any of
    `precision`, `device`, `domain`, `conventions`, `promises`, `rounds`, `chunk_rows`, `variants`
    and `arrays`. `like="auto"` finds the conventions by probing. The other arguments are the flags
    of `assay check`; `failures=None` saves nothing.

    Raises InputError for bad input. An exception in the kernel is a failure in the report.
    """
    settings = {"seed": seed, "seconds": seconds, "huge": huge, "strict": strict}
    outputs = {"failures": failures or "", "html": html, "junit": junit, "verbose": verbose or None}
    return Kernel(kernel, {"reference": reference, "example": example, **declaration}).check(
        settings | outputs, _as_list(families), known=known or {}, inputs=_as_list(inputs)
    )
