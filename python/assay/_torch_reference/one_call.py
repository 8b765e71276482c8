"""The verdict on one call that the user has made, for `assay.assert_close`."""

from collections.abc import Mapping
from typing import Any

from assay import _native
from assay._call import WrongResultError
from assay._check import as_json
from assay._torch_reference.example import TYPE_NAMES, carried
from assay._torch_reference.operation import Operation


def objection_to(reference: Any, inputs: Any, outputs: Any, declaration: Mapping[str, Any]) -> str:
    """Empty if the outputs pass."""
    stated = {**declaration, "reference": reference, "example": inputs, "sizes": "example"}
    operation = Operation(stated, with_gradients=False)
    signature, tensors = operation.signature, operation.example.tensors
    if isinstance(outputs, Mapping) and outputs and outputs.keys() <= signature.types.keys():
        given = {name: carried(x) for name, x in outputs.items()}
    else:
        try:
            given = signature.named(outputs, tensors)
        except WrongResultError as error:
            return f"{operation.name}: {error}"
    others = operation.other_types()
    for name, x in given.items():
        found, wanted = TYPE_NAMES[x.dtype], TYPE_NAMES[signature.types[name]]
        if found not in (wanted, *others.get(name, ())):
            return f"{operation.name}: {name} is {found}, not {wanted}"
        shape = list(operation.survey.usage.outputs[name].shape)
        if list(x.shape) != shape:
            return f"{operation.name}: {name} has shape {list(x.shape)}, not {shape}"
        signature.types[name] = x.dtype
    operation.register()
    own = {key: x for key, x in declaration.items() if key != "forms"}
    try:
        return _native.objection_to_outputs(
            as_json(own | {"op": operation.name}),
            {name: x.cpu() for name, x in tensors.items()},
            "{}",
            {name: x.detach().cpu() for name, x in given.items()},
        )
    finally:
        operation.forget()
