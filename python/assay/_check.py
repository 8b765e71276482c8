"""assay.check, and its report."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from assay import _native
from assay._sources import file_of
from assay._target import LAUNCHER, PythonKernel, address_of, load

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
    plain = ("op", "like", "precision", "device", "arrays")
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


class Kernel:
    """A function or a TARGET, loaded once for any number of checks."""

    def __init__(
        self, kernel: Callable[..., Any] | PathLike, declaration: Mapping[str, Any]
    ) -> None:
        self._overrides = as_json(declaration)
        self._file = file_of(kernel) if callable(kernel) else None
        self._source: PythonKernel | str
        if callable(kernel):
            self._source = PythonKernel(kernel, self._overrides, address_of(kernel))
        elif _native.is_native_address(address := os.fspath(kernel)):
            self._source = address
        else:
            self._source = load(address, self._overrides)
        if declaration.get("like") == "auto":
            self._overrides = _probed(self._source, self._overrides)

    def families(self) -> list[str]:
        if isinstance(self._source, PythonKernel):
            return self._source.families
        return list(json.loads(_native.resolve(self._overrides, self._source))["families"])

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
            self._overrides,
            _flags(json.loads(self._overrides)),
            json.dumps(given, default=os.fspath),
            families,
            inputs,
            dict(known),
            LAUNCHER if warm_up else [],
        )
        details = json.loads(document)["reports"][0]
        found = [
            Failure(**{part.name: failure[part.name] for part in fields(Failure)})
            for failure in details["failures"]
        ]
        return Report(details["status"], found, details, text)


def check(
    kernel: Callable[..., Any] | PathLike,
    *,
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

    `declaration` says what the kernel is: `op` or `like`, and any of `precision`, `device`,
    `domain`, `conventions`, `promises`, `rounds`, `chunk_rows`, `variants` and `arrays`.
    `like="auto"` finds the conventions by probing. The other arguments are the flags of
    `assay check`; `failures=None` saves nothing.

    Raises InputError for bad input. An exception in the kernel is a failure in the report.
    """
    settings = {"seed": seed, "seconds": seconds, "huge": huge, "strict": strict}
    outputs = {"failures": failures or "", "html": html, "junit": junit, "verbose": verbose or None}
    return Kernel(kernel, declaration).check(
        settings | outputs, _as_list(families), known=known or {}, inputs=_as_list(inputs)
    )
