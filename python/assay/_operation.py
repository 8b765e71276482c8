"""assay.register: an operation of the user's own."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from assay import _native
from assay._arrays import on_host
from assay._call import WrongResultError, by_name, explain
from assay._cancellation import cancelling_type
from assay._native import InputError

Function = Callable[..., Any]


class Rounding:
    """What a reference gets as its first argument.

    For the truth it rounds nothing. For an honest model it rounds as the kernel's class allows.
    """

    def __init__(self, in_place: Callable[[str, NDArray[Any]], None] | None = None) -> None:
        self._in_place = in_place

    def __call__(self, operand: ArrayLike) -> NDArray[Any]:
        """An operand of a matrix product."""
        return self._apply("operand", operand, np.asarray)

    def state(self, state: ArrayLike) -> NDArray[Any]:
        """What is carried to the next step. Only the class `narrow-state` rounds it."""
        return self._apply("state", state, np.asarray)

    def exp(self, x: ArrayLike) -> NDArray[Any]:
        """eˣ, as approximate as a GPU's."""
        return self._apply("exp", x, np.exp)

    def rsqrt(self, x: ArrayLike) -> NDArray[Any]:
        """1 / √x, likewise."""
        return self._apply("rsqrt", x, lambda y: 1 / np.sqrt(y))

    def _apply(self, kind: str, x: ArrayLike, exactly: Function) -> NDArray[Any]:
        if self._in_place is None:
            return np.asarray(exactly(x))
        values = np.array(x, dtype=np.float32, order="C", subok=True)
        self._in_place(kind, values)
        return values


@dataclass(frozen=True)
class _Functions:
    inputs: list[str]
    outputs: list[str]
    families: dict[str, Function]
    forms: list[Function]


_REGISTERED: dict[str, _Functions] = {}


def _listed(values: Any) -> Any:
    if isinstance(values, np.generic | np.ndarray):
        return values.tolist()
    return list(values)


def register(
    name: str,
    *,
    sizes: Mapping[str, Sequence[int] | str],
    inputs: Mapping[str, str],
    outputs: Mapping[str, str],
    reference: Function | Sequence[Function],
    families: Mapping[str, Function] | None = None,
    kinds: Mapping[str, str] | None = None,
    options: Mapping[str, Sequence[bool | float | str]] | None = None,
    independent: Sequence[str] = (),
    dtypes: Sequence[str] = ("bf16", "fp16", "fp32"),
) -> None:
    """Adds an operation, which is then `op=name` to the rest of assay. A later call replaces it.

    A tensor is "[tokens, heads]", in the type that a case draws from `dtypes`, or "fp32[heads]".
    `sizes` lists each axis's lengths, and `independent` the axes that count separate problems.
    In place of a list, a role ("independent", "summed", "sequential" or "channel") lets assay
    choose the lengths. A family is `generate(rng, **sizes)`, and returns the inputs. `kinds` says
    what each input holds, from which assay makes its hard values, and with no family all of them.
    The reference is
    `solve(round, **inputs, **options)` on NumPy arrays, and returns the outputs. Of several
    references the first gives the truth, and all serve as honest models.

    Raises InputError.
    """
    families = families or {}
    forms = list(reference) if isinstance(reference, Sequence) else [reference]
    if not forms or not all(map(callable, [*forms, *families.values()])):
        raise InputError(f"{name}: the reference and each family must be a function")
    description = {
        "name": name,
        "sizes": sizes.items(),
        "inputs": inputs.items(),
        "outputs": outputs.items(),
        "options": (options or {}).items(),
        "families": families.keys(),
        "kinds": (kinds or {}).items(),
        "independent": [independent] if isinstance(independent, str) else independent,
        "dtypes": [dtypes] if isinstance(dtypes, str) else dtypes,
    }
    try:
        _native.register(json.dumps(description, default=_listed))
    except (InputError, TypeError) as error:
        raise InputError(f"cannot register {name}: {error}") from None
    _REGISTERED[name] = _Functions(list(inputs), list(outputs), dict(families), forms)


def _tensors_from(source: str, call: Callable[[], Any], names: list[str]) -> dict[str, Any]:
    try:
        tensors = by_name(call(), names)
    except WrongResultError as error:
        raise InputError(f"{source}: {error}") from error
    except Exception as error:
        raise InputError(f"{source} raised {explain(error, always_in_full=True)}") from error
    return {key: np.asarray(x) if np.isscalar(x) else on_host(x) for key, x in tensors.items()}


# --- What the engine calls


def generate(name: str, family: str, seed: int, sizes: str) -> dict[str, Any]:
    functions = _REGISTERED[name]
    return _tensors_from(
        f"{name}: the family {family}",
        lambda: functions.families[family](np.random.default_rng(seed), **json.loads(sizes)),
        functions.inputs,
    )


def solve(
    name: str,
    inputs: dict[str, NDArray[Any]],
    options: str,
    model: int = 0,
    in_place: Callable[[str, NDArray[Any]], None] | None = None,
) -> dict[str, Any]:
    functions = _REGISTERED[name]
    real = np.float64 if in_place is None else np.float32
    # Copies, since a reference may work in place.
    copies = {key: x.astype(real if x.dtype.kind == "f" else x.dtype) for key, x in inputs.items()}
    if in_place is not None:
        cancelling = cancelling_type(partial(in_place, "cancelled"))
        copies = {key: x.view(cancelling) if x.dtype == real else x for key, x in copies.items()}
    form = functions.forms[model % len(functions.forms)]
    return _tensors_from(
        f"{name}: the reference",
        lambda: form(Rounding(in_place), **copies, **json.loads(options)),
        functions.outputs,
    )
