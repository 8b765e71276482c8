"""A fault that one release of a package shipped, and that a later one fixed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

HAS_GPU = torch.cuda.is_available()
DEVICE = "cuda" if HAS_GPU else "cpu"
# Triton's interpreter, which stands in for a GPU, has no arithmetic in bf16.
HALF = torch.bfloat16 if HAS_GPU else torch.float16


@dataclass(frozen=True)
class Exhibit:
    """It is checked as `assay.check(kernel, reference=reference, example=example)`."""

    name: str
    package: str
    faulty: str
    fixed: str
    fault: str
    kernel: Callable[..., Any]
    """It imports the package when it is called."""
    reference: Callable[..., Any]
    example: Callable[[], tuple[Any, ...]]
    needs_gpu: bool = False
    """The interpreter cannot show this fault, or would take hours to."""


def randn(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.randn(shape).to(DEVICE, dtype).requires_grad_()
