"""Makes each of NCP's kernels a custom operator, `torch.ops.assay.ncp_*`.

An operator takes the operation's inputs, then cu_seqlens if the operation does, then its options.
Last comes `rows` where the output's length depends on cu_seqlens, or `check_values` where there
are labels or indices. The fused head has `logits_bytes` before that.
"""

from typing import Any

import torch
from torch import Tensor

from assay._native import InputError
from assay.ops._launch import SCHEMA_TYPES, launch
from assay.ops._ncp_signature import (
    Arguments,
    Operand,
    Signature,
    Sizes,
    named_parts,
    require_values,
    signatures,
)
from assay.ops._on_host import compute_on_host


def _is_capturing(tensor: Tensor) -> bool:
    return bool(tensor.is_cuda and torch.cuda.is_current_stream_capturing())


def _dense(tensor: Tensor) -> Tensor:
    """Unlike `contiguous`, it also gives an axis of length 1 the usual stride."""
    return tensor.contiguous().view(-1).view(tensor.shape)


def _for_kernel(operand: Operand, value: Any, input_type: torch.dtype) -> dict[str, Tensor]:
    parts = {}
    for name, (tensor, _) in named_parts(operand, value).items():
        # cuBLAS takes neither, and the other kernels are slow on a strided last axis.
        is_awkward = tensor.dim() > 1 and (tensor.stride(-1) != 1 or 0 in tensor.stride())
        parts[name] = (_dense(tensor) if is_awkward else tensor).to(operand.type_for(input_type))
    if len({part.stride() for part in parts.values()}) > 1:
        return {name: _dense(part) for name, part in parts.items()}
    return parts


def _rows_from_offsets(axis: str, offsets: Tensor, span: int) -> int:
    if _is_capturing(offsets):
        raise InputError("a CUDA graph cannot wait for cu_seqlens: give the output's `rows`")
    offsets = offsets.cpu()
    if offsets[0] != 0 or (offsets.diff() < 0).any():
        raise InputError("cu_seqlens must start with 0, and never fall")
    return int(offsets[-1] if axis == "T" else (offsets.diff() // span).sum())


class _Operator:
    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        self.packed_axis = signature.packed_axis
        self.kernel = "ncp-" + signature.name.replace("_", "-")
        self.parameters = self._parameters()
        listed = ", ".join(f"{kind} {name}" for name, kind in self.parameters.items())
        results = ", ".join(["Tensor"] * len(signature.outputs))
        self.definition = torch.library.custom_op(
            f"assay::ncp_{signature.name}",
            self._run,
            mutates_args=[operand.name for operand in signature.inputs if operand.is_updated],
            schema=f"({listed}) -> ({results})",
        )
        self.definition.register_fake(self._trace)

    def _parameters(self) -> dict[str, str]:
        """Each one's type in a schema."""
        kinds = {}
        for place, operand in enumerate(self.signature.inputs):
            plain = "Tensor[]" if operand.is_history else "Tensor"
            kinds[operand.name] = f"Tensor(a{place}!)" if operand.is_updated else plain
        if self.signature.takes_offsets:
            kinds["cu_seqlens"] = "Tensor?"
        for option in self.signature.options:
            kinds[option.name] = SCHEMA_TYPES[type(option.choices[0])]
        if self.packed_axis:
            kinds["rows"] = "SymInt?"
        if self.signature.name.startswith("head_loss"):
            kinds["logits_bytes"] = "SymInt?"
        if "labels" in kinds or "index" in kinds:
            kinds["check_values"] = "bool"
        return kinds

    def by_name(self, values: tuple[Any, ...]) -> dict[str, Any]:
        return dict(zip(self.parameters, values, strict=True))

    def _sizes(self, arguments: Arguments) -> Sizes:
        """Without the packed axis, if that takes the values of cu_seqlens."""
        sizes = self.signature.sizes(arguments)
        if arguments.get("rows") is not None:
            sizes[self.packed_axis] = arguments["rows"]
        elif self.packed_axis == "M" and arguments["cu_seqlens"] is None:
            sizes["M"] = sizes["T"] // arguments["span"]
        return sizes

    def _blank_outputs(self, arguments: Arguments, sizes: Sizes) -> dict[str, Tensor]:
        input_type = self.signature.input_type(arguments)
        # The last input is never a list.
        beside = arguments[self.signature.inputs[-1].name]
        return {
            output.name: beside.new_empty(
                output.shape_for(sizes), dtype=output.type_for(input_type)
            )
            for output in self.signature.outputs
        }

    @staticmethod
    def _returned(outputs: dict[str, Tensor]) -> Any:
        tensors = tuple(outputs.values())
        return tensors if len(tensors) > 1 else next(iter(tensors), None)

    def _trace(self, *values: Any) -> Any:
        arguments = self.by_name(values)
        sizes = self._sizes(arguments)
        if self.packed_axis and self.packed_axis not in sizes:
            sizes[self.packed_axis] = torch.library.get_ctx().new_dynamic_size()
        return self._returned(self._blank_outputs(arguments, sizes))

    def _checked_sizes(self, arguments: Arguments) -> Sizes:
        if (arguments.get("rows") or 0) < 0:
            raise InputError(f"rows is {arguments['rows']}, but must be at least 0")
        if self.packed_axis == "T" and arguments["cu_seqlens"] is None:
            raise InputError("cu_seqlens is missing: it gives the number of tokens")
        sizes = self._sizes(arguments)
        self.signature.require(arguments, sizes)
        if self.packed_axis and self.packed_axis not in sizes:
            offsets, span = arguments["cu_seqlens"], arguments["span"]
            sizes[self.packed_axis] = _rows_from_offsets(self.packed_axis, offsets, span)
        last = arguments[self.signature.inputs[-1].name]
        if arguments.get("check_values") and not _is_capturing(last):
            require_values(arguments, sizes)
        return sizes

    def compute(
        self, arguments: Arguments, tensors: dict[str, Tensor], options: dict[str, float]
    ) -> None:
        if not all(x.is_cpu for x in tensors.values()):
            launch(self.kernel, "", tensors, options)
            return
        given = {option.name: arguments[option.name] for option in self.signature.options}
        given["cu_seqlens"] = tensors.get("cu_seqlens")
        for operand in self.signature.inputs:
            parts = [tensors[name] for name in named_parts(operand, arguments[operand.name])]
            given[operand.name] = parts[0] if operand.name in tensors else torch.stack(parts)
        given.pop("row_sums", None)
        op = f"ncp.{self.signature.name}"
        compute_on_host(op, given, tensors)
        if op.endswith("_backward") and "loss" in tensors:
            del given["d_loss"]
            compute_on_host(op.removesuffix("_backward"), given, tensors)

    def _run(self, *values: Any) -> Any:
        signature, arguments = self.signature, self.by_name(values)
        options = {x.name: x.as_number(arguments[x.name]) for x in signature.options}
        if arguments.get("logits_bytes") is not None:
            options["logits_bytes"] = arguments["logits_bytes"]
        outputs = self._blank_outputs(arguments, self._checked_sizes(arguments))
        if "row_sums" in outputs:
            outputs["row_sums"].zero_()  # A kernel need not write those of ignored rows.
        input_type = signature.input_type(arguments)
        tensors: dict[str, Tensor] = {}
        for operand in signature.inputs:
            tensors |= _for_kernel(operand, arguments[operand.name], input_type)
        if arguments.get("cu_seqlens") is not None:
            tensors["cu_seqlens"] = arguments["cu_seqlens"].int()
        self.compute(arguments, tensors | outputs, options)
        for operand in signature.inputs:
            if operand.is_updated and tensors[operand.name] is not arguments[operand.name]:
                arguments[operand.name].copy_(tensors[operand.name])
        return self._returned(outputs)


class _Autograd:
    """Gives an operator the gradients that its backward operator computes."""

    def __init__(self, forward: _Operator, backward: _Operator) -> None:
        self.forward, self.backward = forward, backward
        forward.definition.register_autograd(self._differentiate, setup_context=self._remember)

    def _remember(self, ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        arguments = self.forward.by_name(inputs)
        if isinstance(output, tuple):
            arguments["row_sums"] = output[1]
            ctx.mark_non_differentiable(output[1])
        ctx.set_materialize_grads(False)
        ctx.lists = {name: len(x) for name, x in arguments.items() if isinstance(x, list)}
        ctx.tensors = [name for name, x in arguments.items() if isinstance(x, Tensor)]
        ctx.rest = {name: x for name, x in arguments.items() if not isinstance(x, Tensor | list)}
        listed = [x for name in ctx.lists for x in arguments[name]]
        ctx.save_for_backward(*listed, *(arguments[name] for name in ctx.tensors))

    def _differentiate(self, ctx: Any, upstream: Tensor | None, *_: Any) -> tuple[Any, ...]:
        saved = iter(ctx.saved_tensors)
        arguments = {name: [next(saved) for _ in range(n)] for name, n in ctx.lists.items()}
        arguments |= dict(zip(ctx.tensors, saved, strict=True))
        gradients: dict[str, Any] = {f"d_{name}": [None] * n for name, n in ctx.lists.items()}
        if upstream is not None:
            given = arguments | ctx.rest | {"check_values": False}
            given[f"d_{self.forward.signature.outputs[0].name}"] = upstream
            found = self.backward.definition(*(given[name] for name in self.backward.parameters))
            names = [output.name for output in self.backward.signature.outputs]
            gradients = dict(zip(names, found if len(names) > 1 else [found], strict=True))
            for name in ctx.lists:
                stacked = gradients[f"d_{name}"]
                gradients[f"d_{name}"] = (
                    list(stacked) if arguments[name][0].dim() == 2 else [stacked]
                )
        return tuple(gradients.get(f"d_{name}") for name in self.forward.parameters)


def register() -> None:
    operators = {name: _Operator(signature) for name, signature in signatures().items()}
    for name, operator in operators.items():
        if f"{name}_backward" in operators:
            _Autograd(operator, operators[f"{name}_backward"])
