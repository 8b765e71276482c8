"""assay.assert_close."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from assay import _native
from assay._arrays import on_host
from assay._call import WrongResultError, by_name
from assay._check import as_json
from assay.reference import _sorted_out


def assert_close(
    op: str | Callable[..., Any], inputs: Any, outputs: Any, /, **declaration: Any
) -> None:
    """The verdict on one call, for a test that has its own inputs. There is no tolerance to give.

        assay.assert_close(plain, (x, weight), kernel(x, weight))

    `op` is a plain PyTorch reference, with its arguments and what the kernel returned for them. If
    it works in place, give the inputs as they were before, and a mapping with the changed ones.

    Or `op` names an operation. `inputs` are then its tensors and options, as the kernel got them.
    `outputs` is a mapping of some outputs, or a tuple of all. Tensors are any DLPack arrays, and
    may have a batch axis.
    `declaration` may have `precision`, `rounds`, `chunk_rows`, `conventions` and `like`.

    Raises AssertionError if an output is wrong, or if rounding alone could make it anything.
    Raises InputError for bad input.
    """
    __tracebackhide__ = True
    find = _objection_by_reference if callable(op) else _objection_by_name
    if objection := find(op, inputs, outputs, declaration):
        raise AssertionError(objection)


def _objection_by_reference(
    reference: Any, inputs: Any, outputs: Any, declaration: Mapping[str, Any]
) -> str:
    from assay._torch_reference.one_call import objection_to

    return objection_to(reference, inputs, outputs, declaration)


def _objection_by_name(op: Any, inputs: Any, outputs: Any, declaration: Mapping[str, Any]) -> str:
    declared = as_json({"op": op, **declaration})
    resolved = json.loads(_native.resolve(declared))
    try:
        named = by_name(outputs, resolved["outputs"], resolved["in_outs"])
    except WrongResultError:
        names = ", ".join(resolved["outputs"])
        raise _native.InputError(f"the outputs must be a mapping, or ({names})") from None
    given = {name: on_host(x) for name, x in named.items() if x is not None}
    return _native.objection_to_outputs(declared, *_sorted_out(inputs), given)
