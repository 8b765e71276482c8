"""The tensors and options of NCP's kernels, and the checks of a call against them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from assay import _native
from assay._native import InputError
from assay.ops._launch import FLOATS, INDICES, require

IGNORED_LABEL = -100
_FIXED_TYPES = {"fp32": torch.float32, "int32": torch.int32, "int64": torch.int64}

Arguments = Mapping[str, Any]
Sizes = dict[str, int]


@dataclass(frozen=True)
class Operand:
    name: str
    axes: str
    """A letter for each. Operands that share a letter share its extent."""
    dtype: str
    """"input" for the floating-point type of the call."""
    is_updated: bool = False

    @property
    def is_history(self) -> bool:
        """A route's sources, which come as a list: of J matrices, or of one stack of them."""
        return self.axes == "JTd"

    def type_for(self, input_type: torch.dtype) -> torch.dtype:
        return _FIXED_TYPES.get(self.dtype, input_type)

    def shape_for(self, sizes: Sizes) -> list[int]:
        return [sizes[axis] for axis in self.axes]


@dataclass(frozen=True)
class Option:
    name: str
    choices: list[Any]
    """Typical values, or all that there are of a word."""
    least: float

    def as_number(self, value: Any) -> float:
        if isinstance(self.choices[0], str):
            if value not in self.choices:
                raise InputError(f"{self.name} is '{value}', but must be one of {self.choices}")
            return self.choices.index(value)
        if not value >= self.least:
            raise InputError(f"{self.name} is {value}, but must be at least {self.least:g}")
        return float(value)


@dataclass(frozen=True)
class Signature:
    name: str
    inputs: list[Operand]
    outputs: list[Operand]
    options: list[Option]
    takes_offsets: bool

    @property
    def packed_axis(self) -> str:
        """An axis of the output whose extent only the values of cu_seqlens give, or ""."""
        given = {axis for operand in self.inputs for axis in operand.axes}
        missing = [x for output in self.outputs for x in output.axes if x not in given]
        return next((axis for axis in missing if axis in "TM"), "")

    def input_type(self, arguments: Arguments) -> torch.dtype:
        first = next(operand for operand in self.inputs if operand.dtype == "input")
        return (arguments[first.name][0] if first.is_history else arguments[first.name]).dtype

    def sizes(self, arguments: Arguments) -> Sizes:
        """Compares no extents, so that it can be traced with extents that are not yet known."""
        sizes = {"2": 2}
        for operand in self.inputs:
            parts = named_parts(operand, arguments[operand.name])
            if operand.is_history and operand.name not in parts:
                sizes.setdefault("J", len(parts))
            for name, (tensor, axes) in parts.items():
                if tensor.dim() != len(axes):
                    raise InputError(
                        f"{name} has shape {list(tensor.shape)}, but must be [{', '.join(axes)}]"
                    )
                sizes = dict(zip(axes, tensor.shape, strict=True)) | sizes
        if "w" in sizes:
            sizes.setdefault("d", sizes["S"] * sizes["w"])
        return sizes

    def require(self, arguments: Arguments, sizes: Sizes) -> None:
        """Everything but the tensors' values."""
        input_type = self.input_type(arguments)
        accepted: dict[str, Sequence[torch.dtype]] = {
            "input": [input_type] if input_type in FLOATS else FLOATS,
            "fp32": [torch.float32],
            "int32": INDICES,
            "int64": INDICES,
        }
        for operand in self.inputs:
            for name, (tensor, axes) in named_parts(operand, arguments[operand.name]).items():
                require(name, tensor, [sizes[axis] for axis in axes], accepted[operand.dtype])
                for axis in axes:
                    if sizes[axis] == 0 and axis not in "TM":
                        raise InputError(
                            f"{name} has shape {list(tensor.shape)}, but {axis} must be at least 1"
                        )
        if (offsets := arguments.get("cu_seqlens")) is not None:
            require("cu_seqlens", offsets, [max(offsets.numel(), 2)], INDICES)
        _require_widths(arguments, sizes)
        _require_concepts(arguments, sizes)


def named_parts(operand: Operand, value: Any) -> dict[str, tuple[Tensor, str]]:
    """An argument's tensors with their axes, under the names by which a kernel takes them."""
    if not operand.is_history:
        return {operand.name: (value, operand.axes)}
    if len(value) == 1 and value[0].dim() != 2:
        return {operand.name: (value[0], operand.axes)}
    return {f"{operand.name}{j}": (part, operand.axes[1:]) for j, part in enumerate(value)}


def _require_widths(arguments: Arguments, sizes: Sizes) -> None:
    segments = arguments.get("segments", sizes.get("S"))
    if segments is not None and sizes["d"] % segments != 0:
        raise InputError(f"the {segments} segments do not divide the width of {sizes['d']}")
    if "w" in sizes and sizes["S"] * sizes["w"] != sizes["d"]:
        raise InputError(
            f"codebook has {segments} segments of {sizes['w']} channels, "
            f"but the width is {sizes['d']}"
        )
    if "base" in arguments and sizes["c"] % 2 != 0:
        raise InputError(f"x has heads of {sizes['c']} channels, and RoPE needs an even number")


def _require_concepts(arguments: Arguments, sizes: Sizes) -> None:
    if "T" not in sizes or "M" not in sizes:
        return
    most = sizes["T"] // arguments["span"]
    is_packed = arguments["cu_seqlens"] is not None
    if sizes["M"] > most or (sizes["M"] < most and not is_packed):
        name = "predicted has" if "predicted" in arguments else "concepts would have"
        raise InputError(
            f"{name} {sizes['M']} rows, but {sizes['T']} tokens make "
            f"{'at most ' if is_packed else ''}{most} concepts at a span of {arguments['span']}"
        )


def require_values(arguments: Arguments, sizes: Sizes) -> None:
    """Of labels and indices. It waits for the device."""
    if (labels := arguments.get("labels")) is not None:
        is_wrong = ((labels < 0) | (labels >= sizes["V"])) & (labels != IGNORED_LABEL)
        if is_wrong.any():
            place = int(is_wrong.nonzero()[0])
            raise InputError(
                f"labels[{place}] is {int(labels[place])}, outside the vocabulary of "
                f"{sizes['V']}; only {IGNORED_LABEL} is ignored"
            )
    if (index := arguments.get("index")) is not None:
        is_wrong = (index < 0) | (index >= sizes["N"])
        if is_wrong.any():
            raise InputError(
                f"index holds {int(index[is_wrong][0])}, but there are {sizes['N']} codewords"
            )


def signatures() -> dict[str, Signature]:
    """Those of the operations that have a GPU kernel, with what the kernels take beyond them."""
    found = {}
    for op, entry in json.loads(_native.ncp_table()).items():
        name = op.removeprefix("ncp.")
        if not name.startswith("attention"):
            found[name] = Signature(
                name,
                [Operand(**fields) for fields in entry["inputs"]],
                [Operand(**fields) for fields in entry["outputs"]],
                [Option(**fields) for fields in entry["options"]],
                entry["takes_offsets"],
            )
    # With these from the forward pass, the backward pass reads the logits once and not twice.
    row_sums = Operand("row_sums", "T2", "fp32")
    found["cross_entropy"].outputs.append(row_sums)
    found["cross_entropy_backward"].inputs.append(row_sums)
    found["head_loss_backward"].outputs.append(Operand("loss", "", "fp32"))
    return found
