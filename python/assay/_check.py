"""assay.check, and its report."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from assay import _native
from assay._npz import as_safetensors
from assay._target import LAUNCHER, PythonKernel, address_of, load

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Failure:
    family: str
    check: str
    """"verdict", "guard", "error", or a property's name."""
    tensor: str
    summary: str
    budgets: float
    smallest_case: str
    hints: list[str]
    file: str
    """The saved case, or "" if it was not saved."""
    command: str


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
    plain = ("op", "like", "precision", "device")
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
    **declaration: Any,
) -> Report:
    """Judges a function, or any TARGET that the command takes.

    `declaration` says what the kernel is: `op` or `like`, and any of `precision`, `device`,
    `domain`, `conventions`, `promises`, `rounds`, `chunk_rows` and `variants`. `like="auto"` finds
    the conventions by probing. The other arguments are the flags of `assay check`;
    `failures=None` saves nothing.

    Raises InputError for bad input. An exception in the kernel is a failure in the report.
    """
    declaration = {key: value for key, value in declaration.items() if value is not None}
    try:
        overrides = json.dumps(declaration, default=sorted)
    except TypeError as error:
        raise _native.InputError(f"the declaration must be plain data: {error}") from error
    source: PythonKernel | str
    if callable(kernel):
        source = PythonKernel(kernel, overrides, address_of(kernel))
    elif _native.is_native_address(address := os.fspath(kernel)):
        source = address
    else:
        source = load(address, overrides)

    if declaration.get("like") == "auto":
        overrides = _probed(source, overrides)

    settings = {"seed": seed, "huge": huge, "strict": strict, "failures": os.fspath(failures or "")}
    if seconds is not None:
        settings["seconds"] = seconds
    with as_safetensors(_as_list(inputs)) as files:
        document, text = _native.check(
            source,
            overrides,
            _flags(json.loads(overrides)),
            json.dumps(settings),
            _as_list(families),
            files,
            LAUNCHER,
        )
    details = json.loads(document)["reports"][0]
    found = [
        Failure(**{known.name: failure[known.name] for known in fields(Failure)})
        for failure in details["failures"]
    ]
    return Report(details["status"], found, details, text)
