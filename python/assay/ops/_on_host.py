"""Stands in for a GPU kernel on CPU tensors: the reference, with its results rounded."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from assay import reference
from assay._native import InputError


def compute_on_host(op: str, arguments: Mapping[str, Any], results: Mapping[str, Tensor]) -> None:
    """Writes into those of `results` that the operation has."""
    for name, values in reference.run(op, **arguments).items():
        if results[name].shape != values.shape:
            raise InputError(
                f"{name} has shape {list(results[name].shape)}, "
                f"but these inputs give {list(values.shape)}"
            )
        results[name].copy_(torch.from_numpy(values))
