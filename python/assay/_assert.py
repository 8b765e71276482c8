"""assay.assert_close."""

import json
from collections.abc import Mapping
from typing import Any

from assay import _native
from assay._arrays import on_host
from assay._call import WrongResultError, by_name
from assay._check import as_json
from assay.reference import _sorted_out


def assert_close(op: str, inputs: Mapping[str, Any], outputs: Any, /, **declaration: Any) -> None:
    """The verdict on one call, for a test that has its own inputs. There is no tolerance to give.

    `inputs` are the operation's tensors and options, as the kernel got them. `outputs` is a mapping
    of some outputs, or a tuple of all. Tensors are any DLPack arrays, and may have a batch axis.
    `declaration` may have `precision`, `rounds`, `chunk_rows`, `conventions` and `like`.

    Raises AssertionError if an output is wrong, or if rounding alone could make it anything.
    Raises InputError for bad input.
    """
    __tracebackhide__ = True
    declared = as_json({"op": op, **declaration})
    resolved = json.loads(_native.resolve(declared))
    try:
        named = by_name(outputs, resolved["outputs"], resolved["in_outs"])
    except WrongResultError:
        names = ", ".join(resolved["outputs"])
        raise _native.InputError(f"the outputs must be a mapping, or ({names})") from None
    given = {name: on_host(x) for name, x in named.items() if x is not None}
    if objection := _native.objection_to_outputs(declared, *_sorted_out(inputs), given):
        raise AssertionError(objection)
